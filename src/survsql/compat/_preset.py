from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any


def preset[Result](function: Callable[..., Result], **defaults: Any) -> Callable[..., Result]:
    """`function` with other defaults, under its own name and docstring."""
    return update_wrapper(partial(function, **defaults), function)
