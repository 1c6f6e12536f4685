"""What code reads and writes, and the graph of cells and calls. It is pure: it needs no shell and runs nothing."""
