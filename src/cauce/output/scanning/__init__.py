"""The rules that find a secret by its name or its place. `cauce.output.scanner` runs them.

A finder takes a text and yields a `Span` for each secret in it. So that a text may also be
scanned piece by piece, with the same result, every finder keeps to three rules:

1. It looks back at most `CONTEXT_CHARS` from the start of a value. `blocks` is the exception, and
   says which earlier lines it needs.
2. It judges a value by the end of the value's word, or yields `Undecided` until it can.
3. Its work for each name that it meets is bounded, so that a scan takes linear time.
"""
