"""Moved to `selector`."""

from kerasrl_fx.policies.rules import Rule
from kerasrl_fx.policies.selector import ActionSelector as Decider  # noqa: F401
from kerasrl_fx.policies.selector import nest  # noqa: F401


def is_limit(policy: object) -> bool:
    return isinstance(policy, Rule)
