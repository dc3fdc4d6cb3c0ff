"""`make bench`: cauce as shipped, beside its peers and the floor. Linux only."""
