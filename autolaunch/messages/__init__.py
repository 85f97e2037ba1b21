"""Puts plans and their changes into words for the operator."""
