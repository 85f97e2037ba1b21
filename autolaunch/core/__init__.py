"""The plain types and small functions that every other package uses."""
