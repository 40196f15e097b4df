"""Score survival and competing-risks predictions inside the database that holds them."""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# Charts are an extra, which `from survsql import *` must not need.
__all__.remove("plot")
