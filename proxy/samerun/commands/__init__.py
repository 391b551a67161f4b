"""The work of each command, under its name. `cli` has only its options."""
