"""The ids of environments that gym 0.26 or Gymnasium has retired, and the ones that took their place."""

from functools import cache
from importlib.metadata import version

GYM_IDS = {
    "Acrobot-v0": "Acrobot-v1",
    "BipedalWalker-v2": "BipedalWalker-v3",
    "BipedalWalkerHardcore-v2": "BipedalWalkerHardcore-v3",
    "Blackjack-v0": "Blackjack-v1",
    "CarRacing-v0": "CarRacing-v2",
    "CarRacing-v1": "CarRacing-v2",
    "FrozenLake-v0": "FrozenLake-v1",
    "FrozenLake8x8-v0": "FrozenLake8x8-v1",
    "Pendulum-v0": "Pendulum-v1",
    "Taxi-v1": "Taxi-v3",
    "Taxi-v2": "Taxi-v3",
}

# gym's own code for these fails on NumPy 2, and Gymnasium's does not.
NEED_NUMPY_1 = ("Acrobot-v1", "CarRacing-v2", "LunarLanderContinuous-v2")


@cache
def gymnasium_ids() -> dict[str, str]:
    """For the release that is installed, which this does not import."""
    release = tuple(map(int, version("gymnasium").split(".")[:2]))
    newest = {"CarRacing-v2": "CarRacing-v3", "LunarLander-v2": "LunarLander-v3"}
    newest |= {"LunarLanderContinuous-v2": "LunarLanderContinuous-v3"}
    newest |= {"CliffWalking-v0": "CliffWalking-v1", "Taxi-v3": "Taxi-v4"} if release >= (1, 4) else {}
    return {old: newest.get(new, new) for old, new in GYM_IDS.items()} | newest
