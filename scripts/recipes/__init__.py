"""The parts of scripts/check-recipes."""
