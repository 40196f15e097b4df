"""The DuckDB macros: generated from the catalogue, and installed on a connection."""
