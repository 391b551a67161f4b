"""Where the corpus of real recordings lies, if it is there."""

from pathlib import Path

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
