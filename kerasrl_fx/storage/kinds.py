"""The classes that a file may name, each under a kind that never changes, and what they store."""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, runtime_checkable

Stored = dict[str, Any]  # public settings and named arrays
_Class = TypeVar("_Class", bound=type)

CLASSES: dict[str, type] = {}
KINDS: dict[type, str] = {}


@runtime_checkable
class Storable(Protocol):
    """How a class that is not stored by its fields says what it stores."""

    def to_stored(self) -> Stored:
        """Public settings and named arrays. Other storable objects may be among them."""

    def restore(self, stored: Stored) -> None:
        """Stands in for `__init__` on a blank instance, and rebuilds whatever is derived."""


def storable(kind: str) -> Callable[[_Class], _Class]:
    """Allow a class in files: a `Storable`, or else a dataclass or named tuple, which is stored by its fields."""

    def register(cls: _Class) -> _Class:
        CLASSES[kind], KINDS[cls] = cls, kind
        return cls

    return register


def storable_base(cls: type) -> type | None:
    """`cls` if it is storable, or else the nearest storable class that it extends."""
    return next((each for each in cls.__mro__ if each in KINDS), None)


def stored_form(value: object, base: type) -> Stored:
    if isinstance(value, Storable):
        return value.to_stored()
    if isinstance(value, tuple):
        return dict(value._asdict())  # type: ignore[attr-defined]
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(base) if field.init}


def restore(blank: object, base: type[Any], stored: Stored) -> None:
    if isinstance(blank, Storable):
        blank.restore(stored)
    else:
        base.__init__(blank, **stored)
