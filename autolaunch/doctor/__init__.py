"""Checks whether this machine can run a command, and says how to fix each problem."""
