"""`samerun doctor`: one run with no cassette and no way out, to see where an agent's traffic goes."""
