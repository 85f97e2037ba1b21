"""Reads a model's shape and size without loading it."""
