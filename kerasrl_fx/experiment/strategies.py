"""A strategy is an agent plus parts, such as "dqn+limited", and the settings that go with them."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kerasrl_fx import checks

BASELINES = ("flat", "buy-and-hold", "random")
MAIN_STRATEGY = "dqn+counterfactual+validated"
DEFAULT_STRATEGIES = (
    "dqn",
    "dqn+thresholded",
    "dqn+limited",
    MAIN_STRATEGY,
    "ddpg",
    "ddpg+limited",
    "ddpg+counterfactual+validated",
)


@dataclass(frozen=True)
class Learning:
    """Every setting of agents and policies. An agent ignores those that it has no use for."""

    steps: int = 20_000  # transitions, summed over the environments
    num_envs: int = 32
    hidden: tuple[int, ...] = (64, 64)
    window_length: int = 1
    gamma: float = 0.9
    learning_rate: float = 2e-4
    actor_share: float = 1 / 3  # the actor's learning rate, as a share of the critic's
    final_share: float = 1.0  # the learning rate at the end, as a share of the first
    signals: int = 0  # above zero, the default networks are shaped for trading (see models.py)
    sparsity: float = 2e-3  # the L1 penalty on those signals' weights
    scale_rewards: bool = True  # by the standard deviation of a bar's move on the training days
    # Replay
    batch_size: int = 32
    warmup: int = 1000
    train_interval: int = 1
    memory_limit: int = 50_000
    target_model_update: float = 0.01
    delta_clip: float = float("inf")
    double: bool = False
    dueling: bool = False
    n_steps: int = 3  # +nstep, and the actor-critics
    alpha: float = 0.6  # +prioritized
    beta: float = 0.4
    # Exploration
    eps: float = 0.1
    noise: float = 0.3
    q_th: float = 0.1  # +thresholded
    relative: bool = True
    entropy_weight: float = 0.05
    # Particular agents
    baseline: bool = True  # reinforce
    nb_workers: int = 2  # a3c
    policy_delay: int = 2  # td3
    target_noise: float = 0.2
    target_noise_clip: float = 0.5
    nb_members: int = 5  # bootstrapped-dqn
    prior_scale: float = 1.0
    keep_probability: float = 0.8
    # +limited and +stepped
    max_changes: int = 4
    change_window: int = 60
    max_step_lots: int = 1
    # +validated
    holdout_share: float = 0.2
    checkpoints: int = 5
    significance: float = 0.05

    def __post_init__(self) -> None:
        shares = ("gamma", "eps", "beta", "keep_probability", "final_share", "holdout_share", "significance")
        may_be_zero = (
            "warmup",
            "noise",
            "entropy_weight",
            "alpha",
            "prior_scale",
            "max_changes",
            "signals",
            "sparsity",
            "target_noise",
        )
        for name, value in vars(self).items():
            if name in shares:
                checks.number(name, value, 0, 1)
            elif name in may_be_zero:
                checks.number(name, value, 0)
            elif name != "q_th" and not isinstance(value, bool):
                for each in value if isinstance(value, tuple) else [value]:
                    checks.positive(name, each)


_DDPG = {"steps": 10_000, "batch_size": 128, "learning_rate": 5e-4}
_ON_POLICY = {
    "steps": 200_000, "n_steps": 5, "hidden": (16,), "signals": 3, "sparsity": 2e-4, "learning_rate": 1e-2,
    "actor_share": 1.0, "final_share": 0.1,
}  # fmt: skip
# Each agent's own defaults. They were settled on synthetic markets.
AGENTS: dict[str, dict[str, Any]] = {
    "dqn": {},
    "ddpg": _DDPG,
    "td3": _DDPG,
    "sarsa": {"warmup": 10},
    "bootstrapped-dqn": {"steps": 10_000, "eps": 0.0},
    "reinforce": _ON_POLICY,
    "qac": _ON_POLICY | {"steps": 100_000, "n_steps": 1, "actor_share": 0.3},
    "a2c": _ON_POLICY,
    "a3c": _ON_POLICY | {"num_envs": 16},
}
_REPLAYING = ("dqn", "ddpg", "td3", "bootstrapped-dqn")
# Each part, with the agents that can use it.
PARTS = {
    "thresholded": ("dqn", "sarsa", "bootstrapped-dqn"),
    "counterfactual": ("dqn", "ddpg", "td3"),
    "prioritized": _REPLAYING,
    "nstep": _REPLAYING,
    "limited": tuple(AGENTS),
    "stepped": tuple(AGENTS),
    "validated": tuple(AGENTS),
}
_COUNTERFACTUAL = {
    "steps": 2400, "warmup": 0, "batch_size": 128, "hidden": (16,), "signals": 3, "gamma": 0.9, "checkpoints": 3,
    "learning_rate": 1.5e-2, "final_share": 0.02, "target_model_update": 0.2,
}  # fmt: skip
_COMBINED: list[tuple[set[str], dict[str, Any]]] = [
    ({"counterfactual"}, _COUNTERFACTUAL),
    ({"counterfactual", "ddpg"}, {"steps": 4000, "batch_size": 256, "actor_share": 0.15}),
    ({"limited"}, {"gamma": 0.95}),
    ({"counterfactual", "limited"}, {"hidden": (32,)}),
]


@dataclass(frozen=True)
class Strategy:
    """An agent and its parts, with your own network or policy if you like.

    `model(input_shape, outputs)` builds the Q-network or the actor, and `critic(input_shape)` the
    critic; a critic of continuous actions takes [state, action]. `policy()` builds the policy that
    explores. `settings` override fields of `Learning`.
    """

    spec: str
    name: str = ""
    model: Callable[..., Any] | None = None
    critic: Callable[..., Any] | None = None
    policy: Any = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        agent, *parts = [word.strip() for word in self.spec.lower().replace("prioritised", "prioritized").split("+")]
        checks.one_of("agent", agent, AGENTS)
        for part in parts:
            if agent not in PARTS[checks.one_of("strategy part", part, PARTS)]:
                raise ValueError(f"+{part} does not work with {agent}, only with {', '.join(PARTS[part])}.")
        if "counterfactual" in parts and {"prioritized", "nstep"} & set(parts):
            raise ValueError("+counterfactual replaces the replay memory, so it cannot be +prioritized or +nstep too.")
        for role in ("model", "critic"):
            if hasattr(getattr(self, role), "weights"):
                raise ValueError(f"{role}= takes a function that builds the network, so that each fold starts afresh.")
        object.__setattr__(self, "spec", "+".join([agent, *parts]))
        object.__setattr__(self, "name", self.name or self.spec)

    @property
    def agent(self) -> str:
        return self.spec.split("+")[0]

    @property
    def parts(self) -> set[str]:
        return set(self.spec.split("+")[1:])

    @property
    def continuous(self) -> bool:
        return self.agent in ("ddpg", "td3")

    @property
    def learning(self) -> Learning:
        return Learning(**self.defaults() | dict(self.settings))

    def defaults(self) -> dict[str, Any]:
        values = dict(AGENTS[self.agent])
        for words, overrides in _COMBINED:
            if words <= {"ddpg" if self.continuous else self.agent, *self.parts}:
                values |= overrides
        return values

    def with_settings(self, settings: Mapping[str, Any]) -> "Strategy":
        return dataclasses.replace(self, settings=settings)
