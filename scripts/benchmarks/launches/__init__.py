"""Launches until a server answers: autolaunch beside its alternatives, on a simulated fleet."""
