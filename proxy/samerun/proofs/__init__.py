"""Questions about recorded runs: do they still replay, did a fix work, has the world changed, and what if."""
