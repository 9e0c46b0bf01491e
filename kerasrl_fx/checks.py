"""Parameter checks whose errors name the parameter."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from importlib import import_module
from numbers import Real
from types import ModuleType
from typing import Any


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float, if it lies in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        span = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}"
        raise ValueError(f"{name} must be a number{span if low > -math.inf else ''}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if number(name, value) <= 0:
        raise ValueError(f"{name} must be above zero, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, low: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value).is_integer() or value < low:
        raise ValueError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    return int(float(value))


def one_of(what: str, value: Any, known: Collection[str]) -> str:
    """`value`, if it is known; otherwise an error that suggests the nearest name."""
    if value not in known:
        close = get_close_matches(str(value), list(known), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
        raise ValueError(f"Unknown {what} {value!r}. {hint}")
    return str(value)


def extra(module: str, name: str) -> ModuleType:
    """Import a module that only the extra `name` installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{module} is not installed. In the kerasrl_fx folder, run: pip install ".[{name}]"'
        ) from error
