"""Checks a map's labels against people's: the sample, its CSV, the statistics, and a paragraph of methods."""
