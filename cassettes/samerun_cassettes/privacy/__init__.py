"""What is taken out of a run before it is written."""
