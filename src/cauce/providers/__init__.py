"""Models behind one contract. A provider knows no channel, no store and no other provider."""
