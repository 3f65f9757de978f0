"""Each module's `run(inputs)` yields rows of a table."""
