"""A turn per item: reading the items, running their turns, and holding the results."""
