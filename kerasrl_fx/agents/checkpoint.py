"""Moved to `storage`."""

from kerasrl_fx.storage import load  # noqa: F401
