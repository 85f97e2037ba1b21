"""Sends the HTTP requests that show whether a server answers."""
