"""One metric a file. `survsql.lazy` is their public name.

The command line reads the declarations to print its help, so these files import everything else lazily.
"""
