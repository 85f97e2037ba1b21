"""Decides what to launch next. Nothing here reads or writes anything. Start at planner.py."""
