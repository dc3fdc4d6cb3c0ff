"""Chat platforms behind one contract. Cadence, splitting and retries are not their business."""
