"""The names of other packages, with their handling of tied times preset."""
