"""Starts, watches and restarts the engine. All state that changes during a run is kept here."""
