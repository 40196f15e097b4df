"""Every metric that a file of `survsql.metrics` declares. Reading it doesn't load ibis."""

import importlib
import pkgutil

import survsql.metrics
from survsql.declaration import DECLARED

for module in pkgutil.iter_modules(survsql.metrics.__path__):
    importlib.import_module(f"survsql.metrics.{module.name}")

METRICS = dict(sorted(DECLARED.items()))
