"""Addons for a long-lived proxy that serves many runs at once."""
