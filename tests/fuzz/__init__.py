"""Fuzzing of the parsers, outside CI: `pip install atheris`, then `python -m tests.fuzz TARGET [SECONDS]`."""
