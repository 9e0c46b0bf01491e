"""keras-rl's agent interface. Subclasses say what the networks compute and when to update them."""

import copy
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
import rl.core
from rl.callbacks import TestLogger, TrainEpisodeLogger, TrainIntervalLogger
from rl.policy import GreedyQPolicy
from rl.util import get_object_config

from kerasrl_fx import checks
from kerasrl_fx.agents import checkpoint, loop, networks, processing
from kerasrl_fx.agents.by_hand import ByHand
from kerasrl_fx.agents.events import Events
from kerasrl_fx.agents.experience import Batch, Transitions
from kerasrl_fx.agents.player import Player
from kerasrl_fx.agents.program import Programs, Result, Work, diverged
from kerasrl_fx.compat import weights
from kerasrl_fx.compat.envs import (
    EpisodeOptions,
    action_bounds,
    batched,
    check_action_space,
)
from kerasrl_fx.policies import choice
from kerasrl_fx.policies.decider import Decider
from kerasrl_fx.storage import PathLike, storable


@storable
@dataclass
class Progress:
    """Everything about a training run that is in neither the networks nor the memory."""

    seen: int = 0  # transitions
    earned: float = 0.0  # the sum of their rewards
    learned: int = 0  # those whose updates have run
    rollout: list[Transitions] = field(default_factory=list)  # what an on-policy agent has yet to learn from
    episodes: dict[str, Any] | None = None  # the running episodes and their environment
    numpy_state: Any = None  # set on loading, for policies that draw from `np.random`


class Agent(rl.core.Agent):
    honours_limits = True
    continuous = False
    window_length = 1
    _by_hand: ByHand | None
    window_spans_episodes = False
    loss_names: tuple[str, ...] = ("loss", "mean_q")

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
        self.policy = policy
        self.test_policy = test_policy or (None if self.continuous else GreedyQPolicy())
        self._running: tuple[Any, Any] | None = None  # the player and environment of a `fit`
        self.reset_states()

    # What a subclass provides.

    def networks(self) -> dict[str, Any]:
        """The models that `save_weights` writes, by file suffix. The first one acts."""
        raise NotImplementedError

    def _build(self, states: Any) -> list[Any]:
        """Build the optimizers and any further networks, and return those networks."""
        raise NotImplementedError

    def _predict(self, states: Any) -> Any:
        return next(iter(self.networks().values()))(states, training=False)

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

    def _begin_episodes(self, player: Player, which: np.ndarray) -> None:
        pass

    def _default_policy(self) -> Any:
        return None

    def _weights_loaded(self) -> None:
        pass

    # keras-rl's interface.

    def compile(self, optimizer: Any, metrics: Sequence[Any] = (), *, jit_compile: bool = True) -> None:
        """`metrics` compare learning targets with predictions. Turn `jit_compile` off for layers that XLA lacks."""
        one = len(self.networks()) == 1 and not isinstance(optimizer, list | tuple)
        self.optimizers = [keras.optimizers.get(optimizer)] if one else networks.optimizer_pair(optimizer)
        per_network = len(metrics) == 2 and all(isinstance(each, list | tuple) for each in metrics)
        self.compiled_metrics = list(metrics[1] if per_network else metrics)
        self._metric_functions = [keras.metrics.get(each) for each in self.compiled_metrics]
        self.jit_compile = jit_compile
        self.compiled = True
        self._helpers: list[Any] | None = None
        self._baked: Any = None
        self._last_metrics: np.ndarray | None = None
        if all(hasattr(model, "inputs") for model in self.networks().values()):
            self._ensure_built(None)

    def fit(
        self,
        env: Any,
        nb_steps: int,
        action_repetition: int = 1,
        callbacks: Sequence[Any] | None = None,
        verbose: int = 1,
        visualize: bool = False,
        nb_max_start_steps: int = 0,
        start_step_policy: Callable[[Any], Any] | None = None,
        log_interval: int = 10000,
        nb_max_episode_steps: int | None = None,
        *,
        resume: bool | None = None,
    ) -> Any:
        """Train for `nb_steps` more transitions, summed over the environments, and return a History.

        As in keras-rl, `step`, warm-up and annealing start again at each call. With `resume=True`,
        the default for an agent just loaded, they go on, and so do the episodes in our environments.
        """
        self._require_compiled("fit")
        nb_steps = checks.whole("nb_steps", nb_steps, low=0)
        if not (self.progress.numpy_state is not None if resume is None else resume):
            self.progress = Progress()
        if self.progress.numpy_state is not None:
            np.random.set_state(self.progress.numpy_state)
            self.progress.numpy_state = None
        self.training, self.stop_training, self.step = True, False, self.progress.seen
        loggers = [] if not verbose else [TrainIntervalLogger(log_interval) if verbose == 1 else TrainEpisodeLogger()]
        events = Events(self, env, [*(callbacks or ()), *loggers], {"nb_steps": nb_steps})
        options = EpisodeOptions(
            action_repetition, nb_max_episode_steps, nb_max_start_steps, start_step_policy, visualize
        )
        events.run_begin()
        aborted = False
        try:
            self._train(env, self.step + nb_steps, options, events)
        except KeyboardInterrupt:
            aborted, self.progress.episodes = True, None
        events.run_end(aborted)
        return events.history

    def _train(self, env: Any, until: int, options: EpisodeOptions, events: Events) -> None:
        player, envs = self._enter(env, options, events)
        self._resume_episodes(player, env, events)
        self._running, self._last_states = (player, env), None
        try:
            loop.play(player, envs, events, lambda: self.step >= until or self.stop_training)
            if self._last_states is not None:
                self._learn(self._last_states)
            self.note_episodes()
        finally:
            self._running = None

    def test(
        self,
        env: Any,
        nb_episodes: int = 1,
        action_repetition: int = 1,
        callbacks: Sequence[Any] | None = None,
        visualize: bool = False,
        nb_max_episode_steps: int | None = None,
        nb_max_start_steps: int = 0,
        start_step_policy: Callable[[Any], Any] | None = None,
        verbose: int = 1,
    ) -> Any:
        """Play `nb_episodes` with the test policy, inside the training policy's limits."""
        self._require_compiled("test")
        outer = {name: vars(self).get(name) for name in ("training", "step", "_last_states")} if self._running else {}
        self.training, self.step = False, 0
        try:
            loggers = [TestLogger()] if verbose else []
            events = Events(self, env, [*(callbacks or ()), *loggers], {"nb_episodes": nb_episodes})
            options = EpisodeOptions(
                action_repetition, nb_max_episode_steps, nb_max_start_steps, start_step_policy, visualize
            )
            player, envs = self._enter(env, options, events)
            events.run_begin()
            loop.play(player, envs, events, lambda: events.finished >= nb_episodes)
            events.run_end(False)
        finally:
            for name, value in outer.items():
                setattr(self, name, value)
        return events.history

    def forward(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """The action for one observation. `info` may hold the environment's mask and `executed_action`."""
        self._require_compiled("forward")
        if self._by_hand is None or self._by_hand.training != self.training:
            self._by_hand = ByHand(self)
        self.recent_observation, self.recent_action = (
            observation,
            self._by_hand.forward(observation, info or {}),
        )
        return self.recent_action

    def backward(self, reward: float, terminal: bool = False) -> list[float]:
        """The reward for the last `forward`. The agent learns from it once it knows what came next."""
        if self._by_hand is not None:
            self._by_hand.backward(reward, terminal)
        return self.metrics

    def reset_states(self) -> None:
        """Start a new episode, when you call `forward` and `backward` yourself."""
        self.recent_observation = self.recent_action = None
        self._by_hand = None

    @property
    def episode(self) -> dict[str, Any] | None:
        """The state of the episode that `forward` is in, to be set again after a restart."""
        return self._by_hand.get_state() if self._by_hand else None

    @episode.setter
    def episode(self, state: dict[str, Any] | None) -> None:
        self._by_hand = ByHand(self, state) if state else None

    def process_state_batch(self, batch: Any) -> Any:
        return processing.network_inputs(np.asarray(batch), self.processor, self.training)

    def save_weights(self, filepath: PathLike, overwrite: bool = False) -> None:
        """Write Keras 3's weights format under any name. An actor and a critic get a file each."""
        files = self._weight_files(filepath)
        for path in files:
            if path.exists() and not overwrite:
                raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
        for path, model in files.items():
            weights.save(model, path)

    def load_weights(self, filepath: PathLike) -> None:
        """Load what `save_weights` wrote, here or in keras-rl2's own agents."""
        for path, model in self._weight_files(filepath).items():
            weights.load(model, path)
        if self.compiled and self._helpers is not None:
            self._weights_loaded()

    def _weight_files(self, filepath: PathLike) -> dict[Path, Any]:
        path = Path(filepath)
        return {path.with_name(path.stem + suffix + path.suffix): model for suffix, model in self.networks().items()}

    def save(self, path: PathLike) -> None:
        """Write the whole agent to one file, for `kerasrl_fx.load`."""
        self._require_compiled("save")
        self.note_episodes()
        checkpoint.save(self, path)

    def restart_as(self, fresh: "Agent") -> None:
        """Become `fresh`, an untrained agent built the same way, but keep the compiled programs."""
        for own, other in zip(self.networks().values(), fresh.networks().values(), strict=True):
            for variable, value in zip(own.variables, other.variables, strict=True):
                variable.assign(value.value)
        self._weights_loaded()
        for variable, value in self._untrained:
            variable.assign(value)
        for name in (
            "seed",
            "private_rng",
            "progress",
            "attachments",
            "policy",
            "test_policy",
            "memory",
            "random_process",
        ):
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
        return [
            *learned,
            *(value for part in (self.policy, self.processor) if part for value in part.metrics),
        ]

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments, as they stand now."""
        names = [
            name
            for cls in type(self).__mro__
            if issubclass(cls, Agent) and cls.__module__.startswith("kerasrl_fx.") and "__init__" in vars(cls)
            for name in inspect.signature(cls.__init__).parameters
        ]
        return {name: getattr(self, name) for name in names if name != "self" and hasattr(self, name)}

    def get_config(self) -> dict[str, Any]:
        return {
            name: get_object_config(value) if hasattr(value, "get_config") else value
            for name, value in self.arguments().items()
            if name not in ("processor", "random_process", "custom_model_objects")
        }

    # Between the loop and the compiled programs.

    def _require_compiled(self, method: str) -> None:
        if not self.compiled:
            raise RuntimeError(f"Call compile() before {method}().")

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

    def _ensure_built(self, states: Any) -> None:
        if self._helpers is None:
            if states is not None:
                self._predict(states)
            self._helpers = self._build(states)
            self._weights_loaded()
            self._untrained = [(each, each.numpy()) for optimizer in self.optimizers for each in optimizer.variables]

    def _refresh_programs(self) -> None:
        """Compiled programs hold settings as constants, so they last only while those do."""
        settings = {name: value for name, value in self.arguments().items() if isinstance(value, int | float | str)}
        baked = settings | {"seed": None, "bounds": np.asarray(self.action_bounds).tolist()}
        if baked != self._baked:
            layers = [layer for model in self.networks().values() for layer in model._flatten_layers()]
            jit = self.jit_compile and all(layer.supports_jit for layer in layers)
            self._baked, self._programs = (
                baked,
                Programs(self, self._nb_learned_metrics, jit),
            )

    def _enter(self, env: Any, options: EpisodeOptions, events: Any) -> tuple[Player, Any]:
        envs = batched(env, self.processor, options, events)
        if self.continuous:
            self.action_bounds = action_bounds(envs.action_space, self.processor)
        if self.processor is None:
            check_action_space(envs.action_space, self.nb_actions, self.continuous)
        self.reset_states()
        player = Player(self, envs.size)
        player.decider.start(env)
        return player, envs

    def _new_decider(self, size: int) -> Decider:
        self._refresh_programs()
        self._checked_shape = False
        return Decider.for_agent(self, size, self._default_policy(), self.rng)

    def _env_seed(self) -> int | None:
        return int(self.private_rng.randint(2**31 - 1)) if self.private_rng and self.training else None

    def _tick(self, state: np.ndarray) -> np.ndarray:
        """Run the updates that are due, then the network on `state`."""
        states = self._last_states = self.process_state_batch(state)
        if not self._checked_shape:
            networks.check_input(next(iter(self.networks().values())), states)
            self._ensure_built(states)
            self._checked_shape = True
        self._last_metrics = None
        result = self._learn(states) if self.training else None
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

    def note_episodes(self) -> None:
        """Keep the running episodes in `progress`, if their environment can be put back as it is."""
        if self._running is not None:
            player, env = self._running
            resumable = hasattr(type(env), "get_state") and player.state is not None
            episodes = {"player": player.get_state(), "env": env.get_state()} if resumable else None
            self.progress.episodes = copy.deepcopy(episodes)

    def _resume_episodes(self, player: Player, env: Any, events: Events) -> None:
        saved = self.progress.episodes
        same_limits = saved and len(saved["player"]["limits"]) == 1 + len(player.decider.limits.limits)
        if saved and same_limits and hasattr(type(env), "set_state") and env.set_state(saved["env"]):
            player.set_state(saved["player"])
            events.begun = int(player.number.max()) + 1
            events.episodes_begin(player, ~player.over, resumed=True)
        else:
            self.progress.rollout = []
