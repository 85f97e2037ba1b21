"""Reads everything that a plan needs: the command, its files, the installation and the GPUs."""
