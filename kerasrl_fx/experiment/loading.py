"""`load`, with every class that a saved agent may name."""

from typing import Any

# Importing a module registers its `@storable` classes.
from kerasrl_fx import policies  # noqa: F401
from kerasrl_fx.agents import checkpoint
from kerasrl_fx.data import recent  # noqa: F401
from kerasrl_fx.experiment import counterfactual, setup, validation  # noqa: F401
from kerasrl_fx.market import paper  # noqa: F401
from kerasrl_fx.storage import PathLike


def load(path: PathLike, custom_objects: dict[str, Any] | None = None) -> Any:
    """The agent that `agent.save(path)` wrote. Your own layers, policies and functions come back by name."""
    return checkpoint.load(path, custom_objects)
