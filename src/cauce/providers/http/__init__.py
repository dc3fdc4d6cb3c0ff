"""What the four model APIs share: framing, reading a response, retries and time limits."""
