"""How many real-looking credentials masking misses, and how much harmless text it changes."""
