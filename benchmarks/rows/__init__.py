"""One module for each kind of row. Each has `measure(bench)`, which yields the rows."""
