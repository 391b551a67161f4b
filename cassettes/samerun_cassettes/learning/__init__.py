"""Finds the rules for an unchanged agent from its replays. It does no I/O."""
