"""Finds what will break a replay, and credentials, before either costs anything."""
