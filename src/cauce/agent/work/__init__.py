"""What cauce itself does about an agent's work: receipts, the check, and the errands."""
