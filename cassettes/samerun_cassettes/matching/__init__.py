"""Which recorded call a request is, when its answer may go, and how it differs if it is none."""
