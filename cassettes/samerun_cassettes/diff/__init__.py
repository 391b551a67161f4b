"""Where two requests differ, and the likely cause."""
