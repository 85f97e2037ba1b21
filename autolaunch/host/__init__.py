"""Reads the machine: its GPUs, its memory, its ports and the engines installed on it."""
