"""Parameter checks whose errors name the parameter."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from importlib import import_module
from numbers import Real
from types import ModuleType
from typing import Any


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float, if it lies in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        span = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}"
        raise ValueError(f"{name} must be a number{span if low > -math.inf else ''}, not {value!r}.")
    return float(value)


def positive(name: str, value: object) -> float:
    if (checked := number(name, value)) <= 0:
        raise ValueError(f"{name} must be above zero, not {value!r}.")
    return checked


def whole(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value).is_integer() or float(value) < low:
        raise ValueError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    if float(value) > high:
        raise ValueError(f"{name} may be at most {high:,}, not {int(float(value)):,}.")
    return int(float(value))


def one_of(what: str, value: object, known: Collection[str]) -> str:
    """`value`, if it is known; otherwise an error that suggests the nearest name."""
    if value not in known:
        close = get_close_matches(str(value), list(known), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
        raise ValueError(f"Unknown {what} {value!r}. {hint}")
    return str(value)


def converted(name: str, value: object, kind: Any) -> Any:
    """`value` as the annotated type `kind`, from anything that spells one."""
    import msgspec

    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=lambda array: array.tolist()), kind, strict=False)
    except (msgspec.ValidationError, AttributeError) as error:
        expected = str(error).removeprefix("Expected ").split(", got")[0].split(" - at")[0].replace("`", "")
        problem = f"must be {expected}, not" if str(error).startswith("Expected") else "cannot be"
        raise ValueError(f"{name} {problem} {value!r}.") from error


def name_of(code: object) -> str:
    """What to call a column, a function or an object of the user's."""
    return code if isinstance(code, str) else str(getattr(code, "__name__", type(code).__name__))


def extra(module: str, name: str) -> ModuleType:
    """Import a module that only the extra `name` installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{module} is not installed. In the kerasrl_fx folder, run: pip install ".[{name}]"'
        ) from error
