"""Arrays in, arrays out. These functions hand their inputs to DuckDB and run the same SQL."""
