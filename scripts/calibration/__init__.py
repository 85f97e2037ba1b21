"""Compares the memory estimate with start-ups that others have published."""
