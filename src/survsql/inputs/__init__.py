"""Users' tables in one canonical form, and the checks on them."""
