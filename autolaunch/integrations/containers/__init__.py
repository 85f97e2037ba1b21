"""Runs autolaunch in an engine's unmodified image, by mounting a self-contained build."""
