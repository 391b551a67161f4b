"""The work of recording, replaying and serving one run."""
