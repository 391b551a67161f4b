"""The work of each command, as `run` in the module of its name. `cli` has only its options."""
