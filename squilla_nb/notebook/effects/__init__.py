"""Observes what a call does to variables, files and the world outside, saves copies, and restores them."""
