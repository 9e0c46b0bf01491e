"""The parts that any kind of strategy can take, and their settings."""

from dataclasses import dataclass

from kerasrl_fx.storage import storable
from kerasrl_fx.strategies.base import Count, Part, Range, Share, Whole


@storable("limited")
@dataclass(frozen=True)
class Limited:
    """At most `max_changes` changes of position in any `change_window` bars."""

    max_changes: Whole = 4
    change_window: Count = 60


@storable("stepped")
@dataclass(frozen=True)
class Stepped:
    max_step_lots: Count = 1


@dataclass(frozen=True)
class Validated:
    holdout_share: Share = 0.2
    checkpoints: Count = 5
    significance: Share = 0.05


LIMITED = Part("limited", Limited, {"max_changes": Range(1, 8), "change_window": Range(10, 240, log=True)})
STEPPED = Part("stepped", Stepped)
VALIDATED = Part("validated", Validated)
