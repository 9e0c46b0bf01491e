"""Moved to `replay.experience`."""

from kerasrl_fx.agents.replay.experience import Batch, Transitions  # noqa: F401
