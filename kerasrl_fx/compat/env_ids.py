"""The ids of environments that gym 0.26 or Gymnasium has retired, and the ones that took their place."""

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
# Which of Gymnasium's own are retired depends on its release, and its error names the successor.
GYMNASIUM_IDS = {old: new for old, new in GYM_IDS.items() if not old.startswith(("CarRacing", "Taxi"))}
