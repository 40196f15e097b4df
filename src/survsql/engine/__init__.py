"""Relational primitives. This is the only layer that knows one SQL dialect from another."""
