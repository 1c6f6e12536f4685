"""Runs real outside agents against a scripted model."""
