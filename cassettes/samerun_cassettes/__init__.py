"""Calls, how they are matched, what is removed from them, and the files and stores that hold them."""
