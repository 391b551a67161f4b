"""Reading and writing runs: `files` picks the format, and each other module knows one."""
