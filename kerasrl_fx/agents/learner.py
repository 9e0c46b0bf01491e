"""An agent's networks and how they are run. Subclasses say what those compute and when to update them."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import rl.core
from rl.policy import GreedyQPolicy

from kerasrl_fx import checks
from kerasrl_fx.agents import networks, processing
from kerasrl_fx.agents.experience import Batch, Transitions
from kerasrl_fx.agents.player import Player
from kerasrl_fx.agents.program import Programs, Result, Work, diverged
from kerasrl_fx.policies import choice
from kerasrl_fx.policies.decider import Decider
from kerasrl_fx.storage import storable

_PER_RUN = ("seed", "private_rng", "progress", "attachments", "policy", "test_policy", "memory", "random_process")


@storable
@dataclass
class Progress:
    """Everything about a training run that is in neither the networks nor the memory."""

    seen: int = 0  # transitions
    earned: float = 0.0  # the sum of their rewards
    learned: int = 0  # those whose updates have run
    rollout: list[Transitions] = field(default_factory=list)  # what an on-policy agent has yet to learn from
    episodes: dict[str, Any] | None = None  # the running episodes and their environment
    global_random: Any = None  # set on loading, for policies and memories that draw from the global generators


class Learner(rl.core.Agent):
    honours_limits = True
    continuous = False
    window_length = 1
    window_spans_episodes = False
    loss_names: tuple[str, ...] = ("loss", "mean_q")
    _per_state = "compute_q_values"  # keras-rl's method for one state, which subclasses may override

    def __init__(
        self, nb_actions: int, gamma: float, policy: Any, test_policy: Any, processor: Any, seed: int | None
    ) -> None:
        self.nb_actions = checks.whole("nb_actions", nb_actions)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.processor = processor
        self.seed = seed
        self.private_rng = choice.seeded(seed)
        self.training = self.compiled = self.stop_training = False
        self.step = 0
        self.progress = Progress()
        self.action_bounds: np.ndarray | None = None
        self.attachments: dict[str, Any] = {}  # saved with the agent
        self.optimizers: list[Any] = []
        self._last_states: Any = None  # the network's latest inputs
        self.policy = policy
        self.test_policy = test_policy or (None if self.continuous else GreedyQPolicy())
        self.reset_states()

    # What a subclass provides.

    def networks(self) -> dict[str, Any]:
        """The models that `save_weights` writes, by file suffix. The first one acts."""
        raise NotImplementedError

    def _build(self, states: Any) -> list[Any]:
        """Build the optimizers and any further networks, and return those networks."""
        raise NotImplementedError

    def _predict(self, states: Any) -> Any:
        return self._acting_network(states, training=False)

    def _update(self, batch: Batch, variant: Any) -> tuple[list[Any], Any]:
        """One gradient step, in TensorFlow. Returns the values of `loss_names` and an error for each row."""
        raise NotImplementedError

    def _before_updates(self, batches: Batch) -> Batch:
        """Work, in TensorFlow, that can be done for all of a tick's batches at once."""
        return batches

    def _remember(self, transitions: Transitions, live: int) -> None:
        raise NotImplementedError

    def _learn(self, states: Any) -> Result | None:
        """Run the updates that are due through `_run`, and return the last result."""
        raise NotImplementedError

    def _choose(self, player: Player, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actions proposed, and those executed once limits have had their say."""
        actions = player.decider.choose(outputs, player.allowed)
        return actions, actions

    def _default_policy(self) -> Any:
        return None

    def _sync_targets(self) -> None:
        pass

    def _optimizers_from(self, optimizer: Any) -> list[Any]:
        return (
            networks.optimizer_pair(optimizer)
            if isinstance(optimizer, list | tuple)
            else [keras.optimizers.get(optimizer)]
        )

    # What all share.

    def compile(self, optimizer: Any, metrics: Sequence[Any] = (), *, jit_compile: bool = True) -> None:
        """`metrics` compare learning targets with predictions. Turn `jit_compile` off for layers that XLA lacks."""
        self.optimizers = self._optimizers_from(optimizer)
        per_network = len(metrics) == 2 and all(isinstance(each, list | tuple) for each in metrics)
        self.compiled_metrics = list(metrics[1] if per_network else metrics)
        self._metric_functions = [keras.metrics.get(each) for each in self.compiled_metrics]
        self.jit_compile = jit_compile
        self.compiled = True
        self._helpers: list[Any] | None = None
        self._programs: Any = None
        self._last_metrics: np.ndarray | None = None
        if all(hasattr(model, "inputs") for model in self.networks().values()):
            self._ensure_built(None)

    def process_state_batch(self, batch: Any) -> Any:
        return processing.network_inputs(np.asarray(batch), self.processor, self.training)

    def restart_as(self, fresh: "Learner") -> None:
        """Become `fresh`, an untrained agent built the same way, but keep the compiled programs."""
        for own, other in zip(self.networks().values(), fresh.networks().values(), strict=True):
            for variable, value in zip(own.variables, other.variables, strict=True):
                variable.assign(value.value)
        self._weights_loaded()
        for variable, value in self._untrained:
            variable.assign(value)
        for name in _PER_RUN:
            if hasattr(fresh, name):
                setattr(self, name, getattr(fresh, name))

    def get_weights(self) -> list[np.ndarray]:
        return [weight.numpy() for model in self.networks().values() for weight in model.weights]

    def set_weights(self, values: Sequence[np.ndarray]) -> None:
        own = [weight for model in self.networks().values() for weight in model.weights]
        for weight, value in zip(own, values, strict=True):
            weight.assign(value)
        self._weights_loaded()

    def variables(self) -> list[Any]:
        """Every variable that training changes: networks, targets, optimizers and dropout seeds."""
        return [
            each
            for part in (*self.networks().values(), *(self._helpers or ()), *self.optimizers)
            for each in part.variables
        ]

    @property
    def layers(self) -> list[Any]:
        return [layer for model in self.networks().values() for layer in model.layers]

    @property
    def optimizer(self) -> Any:
        """The first of `optimizers`, where Keras' callbacks look for it."""
        return self.optimizers[0]

    @property
    def rng(self) -> Any:
        return self.private_rng or np.random

    @property
    def policy(self) -> Any:
        return self._policy

    @policy.setter
    def policy(self, policy: Any) -> None:
        self._policy = self._adopt(policy or self._default_policy())

    @property
    def test_policy(self) -> Any:
        return self._test_policy

    @test_policy.setter
    def test_policy(self, policy: Any) -> None:
        self._test_policy = self._adopt(policy)

    def _adopt(self, policy: Any) -> Any:
        if policy is not None:
            policy._set_agent(self)
        return policy

    @property
    def metrics_names(self) -> list[str]:
        chosen = [
            each if isinstance(each, str) else getattr(each, "name", None) or each.__name__
            for each in self.compiled_metrics
        ]
        others = [name for part in (self.policy, self.processor) if part for name in part.metrics_names]
        return [self.loss_names[0], *chosen, *self.loss_names[1:], *others]

    @property
    def metrics(self) -> list[float]:
        """The values of `metrics_names`. The losses are NaN on a step without an update."""
        learned = (
            self._last_metrics.tolist() if self._last_metrics is not None else [math.nan] * self._nb_learned_metrics
        )
        return [*learned, *(value for part in (self.policy, self.processor) if part for value in part.metrics)]

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments, as they stand now."""
        names = [
            name
            for cls in type(self).__mro__
            if issubclass(cls, Learner) and cls.__module__.startswith("kerasrl_fx.") and "__init__" in vars(cls)
            for name in inspect.signature(cls.__init__).parameters
        ]
        return {name: getattr(self, name) for name in names if name != "self" and hasattr(self, name)}

    @property
    def _acting_network(self) -> Any:
        return next(iter(self.networks().values()))

    @property
    def _nb_learned_metrics(self) -> int:
        return len(self.loss_names) + len(self.compiled_metrics)

    def _report(self, loss: Any, target: Any, prediction: Any, *others: Any) -> list[Any]:
        chosen = []
        for metric in self._metric_functions:
            if isinstance(metric, keras.metrics.Metric):
                metric.reset_state()
            chosen.append(
                keras.ops.mean(metric(keras.ops.reshape(target, (-1, 1)), keras.ops.reshape(prediction, (-1, 1))))
            )
        return [loss, *chosen, *others]

    def _weights_loaded(self) -> None:
        self._sync_targets()
        networks.refresh_normalizations(*self.networks().values(), *(self._helpers or ()))

    def _ensure_built(self, states: Any) -> None:
        if self._helpers is None:
            if states is not None:
                networks.check_answer(self._acting_network, states, self.nb_actions)
            self._helpers = self._build(states)
            self._trained_weights = networks.trainable(*self.networks().values())
            self._weights_loaded()
            self._untrained = [(each, each.numpy()) for optimizer in self.optimizers for each in optimizer.variables]

    def _follow_freezing(self) -> None:
        """An optimizer serves the weights that it was built for, so freezing a layer means compiling again."""
        trainable = networks.trainable(*self.networks().values())
        if self._helpers is not None and list(map(id, trainable)) != list(map(id, self._trained_weights)):
            fresh = [networks.unused_copy(each) for each in self.optimizers]
            self.compile(fresh if len(fresh) > 1 else fresh[0], self.compiled_metrics, jit_compile=self.jit_compile)
            self._ensure_built(self._last_states)

    def _refresh_programs(self) -> None:
        """Compiled programs hold settings as constants, so they last only while those do."""
        self._follow_freezing()
        models = list(self.networks().values())
        baked = {name: value for name, value in self.arguments().items() if isinstance(value, int | float | str)} | {
            "seed": None,
            "bounds": np.asarray(self.action_bounds).tolist(),
            "normalizations": networks.refresh_normalizations(*models),
        }
        if self._programs is None or baked != self._programs.baked:
            jit = self.jit_compile and all(layer.supports_jit for layer in networks.all_layers(*models))
            self._programs = Programs(self, self._nb_learned_metrics, jit, baked)

    def _overrides(self, name: str) -> bool:
        """Whether the user has replaced this method, in a subclass or on the agent."""
        return hasattr(self, name) and not getattr(getattr(self, name), "__module__", "").startswith("kerasrl_fx.")

    def _new_decider(self, size: int) -> Decider:
        self._refresh_programs()
        self._checked_shape, self._asks_subclass = False, self._overrides(self._per_state)
        return Decider.for_agent(self, size, self._default_policy(), self.rng)

    def _tick(self, state: np.ndarray) -> np.ndarray:
        """Run the updates that are due, then the network on `state`."""
        self._last_metrics = None
        if self.processor is not None and self.training and self._checked_shape:
            self._learn(self._last_states)  # a processor may learn too, and sees keras-rl's order: batch, then state
        states = self._last_states = self.process_state_batch(state)
        if not self._checked_shape:
            networks.check_input(self._acting_network, states)
            self._ensure_built(states)
            self._checked_shape = True
        result = self._learn(states) if self.training else None
        if self._asks_subclass:
            return np.array([getattr(self, self._per_state)(each) for each in state], np.float32)
        return (result or self._programs.run(states)).outputs

    def _record(self, transitions: Transitions, live: int) -> None:
        earned = float(transitions.reward.sum())
        if not math.isfinite(earned):
            raise ValueError(f"The environment gave a reward of NaN or infinity at step {self.step}.")
        self._remember(transitions, live)
        self.progress.earned += earned
        self.progress.seen += live

    def _run(self, states: Any, work: Work) -> Result:
        batch = processing.processed(work.batch, self)
        result = self._programs.run(states, work if batch is work.batch else work._replace(batch=batch))
        self._last_metrics = result.metrics
        if not math.isfinite(result.metrics[0]):
            raise diverged(self.step, batch)
        return result
