"""Spawns the engine's process tree, relays its output, tracks its progress and ends it."""
