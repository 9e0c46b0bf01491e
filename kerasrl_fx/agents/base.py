"""keras-rl's agent interface: running episodes with a learner, and storing it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import rl.core
from rl.callbacks import TestLogger, TrainEpisodeLogger, TrainIntervalLogger
from rl.util import get_object_config

from kerasrl_fx import checks, storage
from kerasrl_fx.agents import checkpoint, loop, networks
from kerasrl_fx.agents.by_hand import ByHand, OldApi, Ticks
from kerasrl_fx.agents.events import Events, for_agents
from kerasrl_fx.agents.learner import Learner, Progress
from kerasrl_fx.agents.player import Player
from kerasrl_fx.compat import weights
from kerasrl_fx.compat.actions import ActionChannel
from kerasrl_fx.compat.envs import EpisodeOptions, batched
from kerasrl_fx.policies import choice
from kerasrl_fx.policies.decider import Decider, chooser, is_limit, nest
from kerasrl_fx.storage import PathLike

_KEPT_FOR_FIT = ("training", "step", "hand_env", "recent_observation", "recent_action", "_by_hand", "_last_states")


class Agent(Learner):
    hand_env: OldApi | None = None
    _by_hand: ByHand | None = None
    _running: tuple[Any, Any] | None = None  # the player and environment of a `fit`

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
        just_loaded = self.progress.global_random is not None
        if not (just_loaded if resume is None else resume):
            self.progress = Progress()
        elif just_loaded:
            checkpoint.set_global_random(self.progress.global_random)
            self.progress.global_random = None
        self.training, self.stop_training, self.step = True, False, self.progress.seen
        if self._needs_keras_rl_loop:
            given = for_agents(callbacks or ())
            rest = verbose, visualize, nb_max_start_steps, start_step_policy, log_interval, nb_max_episode_steps
            return self._in_keras_rl_loop(
                rl.core.Agent.fit, env, nb_steps, action_repetition, [Ticks(given), *given], *rest
            )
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
        with self._testing():
            if self._needs_keras_rl_loop:
                rest = visualize, nb_max_episode_steps, nb_max_start_steps, start_step_policy, verbose
                return self._in_keras_rl_loop(rl.core.Agent.test, env, nb_episodes, action_repetition, callbacks, *rest)
            loggers = [TestLogger()] if verbose else []
            events = Events(self, env, [*(callbacks or ()), *loggers], {"nb_episodes": nb_episodes})
            options = EpisodeOptions(
                action_repetition, nb_max_episode_steps, nb_max_start_steps, start_step_policy, visualize
            )
            player, envs = self._enter(env, options, events)
            events.run_begin()
            loop.play(player, envs, events, lambda: events.finished >= nb_episodes)
            events.run_end(False)
            return events.history

    @contextmanager
    def _testing(self) -> Iterator[None]:
        """A test from a callback must leave the `fit` around it as it was."""
        within_fit = self.training and (self._running or self.hand_env)
        outer = {name: getattr(self, name) for name in _KEPT_FOR_FIT} if within_fit else {}
        tallies = [(limit, limit.tally.copy()) for limit in nest(self.policy) if within_fit and is_limit(limit)]
        self.training, self.step = False, 0
        try:
            yield
        finally:
            for name, value in outer.items():
                setattr(self, name, value)
            for limit, tally in tallies:
                limit.tally = tally

    def forward(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """The action for one observation. `info` may hold the environment's mask and `executed_action`."""
        self._require_compiled("forward")
        if self._by_hand is None or self._by_hand.training != self.training:
            self._by_hand = ByHand(self)
        self.recent_observation, self.recent_action = observation, self._by_hand.forward(observation, info or {})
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
    def episode_state(self) -> dict[str, Any] | None:
        """The state of the episode that `forward` is in, to be set again after a restart."""
        return self._by_hand.get_state() if self._by_hand else None

    @episode_state.setter
    def episode_state(self, state: dict[str, Any] | None) -> None:
        self._by_hand = ByHand(self, state) if state else None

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
        storage.save(path, self)

    def to_stored(self) -> dict[str, Any]:
        self._require_compiled("save")
        self._follow_freezing()
        self.note_episodes()
        progress = copy.copy(self.progress)
        progress.global_random = progress.global_random or checkpoint.global_random()
        plain = int | float | str | np.ndarray | np.generic | None
        return {
            "arguments": {name: value for name, value in self.arguments().items() if name != "custom_model_objects"},
            "optimizers": self.optimizers,
            "metrics": self.compiled_metrics,
            "jit_compile": self.jit_compile,
            "example": None if all(hasattr(each, "inputs") for each in self.networks().values()) else self._last_states,
            "variables": [variable.numpy() for variable in self.variables()],
            "rng": self.private_rng,
            "action_bounds": self.action_bounds,
            "progress": progress,
            "attachments": self.attachments,
            "added_by_subclass": {
                name: value
                for name, value in vars(self).items()
                if all(isinstance(leaf, plain) for leaf in keras.tree.flatten(value))
                and not type(self).__module__.startswith("kerasrl_fx.")
            },
        }

    def restore(self, stored: dict[str, Any]) -> None:
        ours: Any = next(each for each in type(self).__mro__ if each.__module__.startswith("kerasrl_fx."))
        ours.__init__(self, **stored["arguments"])
        optimizers = stored["optimizers"]
        self.compile(
            optimizers if len(optimizers) == 2 else optimizers[0], stored["metrics"], jit_compile=stored["jit_compile"]
        )
        self._last_states = stored["example"]
        self._ensure_built(self._last_states)
        for variable, value in zip(self.variables(), stored["variables"], strict=True):
            variable.assign(value)
        networks.refresh_normalizations(*self.networks().values(), *(self._helpers or ()))
        self.private_rng, self.action_bounds = stored["rng"], stored["action_bounds"]
        self.progress, self.attachments = stored["progress"], stored["attachments"]
        self.step = self.progress.seen

    @property
    def acts_through_user_code(self) -> bool:
        """Whether a test passes through a processor, a policy or an override that may keep state of its own."""
        policy = chooser(self.test_policy)
        known = policy is None or hasattr(policy, "stateless") or choice.is_batched(choice.rule_for(policy))
        overridden = self._needs_keras_rl_loop or self._overrides(self._per_state)
        return not known or overridden or self.processor is not None

    @property
    def training_env(self) -> Any:
        """The environment of the `fit` that is running, if one is."""
        return self._running[1] if self._running else self.hand_env

    def get_config(self) -> dict[str, Any]:
        return {
            name: get_object_config(value) if hasattr(value, "get_config") else value
            for name, value in self.arguments().items()
            if name not in ("processor", "random_process", "custom_model_objects")
        }

    @property
    def _needs_keras_rl_loop(self) -> bool:
        """The compiled loop calls neither `forward` nor `backward`, so it cannot serve a subclass's own."""
        return self._overrides("forward") or self._overrides("backward")

    def _require_compiled(self, method: str) -> None:
        if not self.compiled:
            raise RuntimeError(f"Call compile() before {method}().")

    def _enter(self, env: Any, options: EpisodeOptions, events: Any) -> tuple[Player, Any]:
        envs = batched(env, self.processor, options, events)
        player = Player(self, envs.size, self._connect(env))
        player.decider.start(env)
        return player, envs

    def _connect(self, env: Any) -> ActionChannel:
        channel = ActionChannel(env, self.processor, self.nb_actions, self.continuous)
        channel.check()
        self.action_bounds = channel.bounds
        self.reset_states()
        return channel

    def _in_keras_rl_loop(self, method: Callable[..., Any], env: Any, *args: Any) -> Any:
        self.hand_env = OldApi(self, env)
        self._connect(env)
        Decider.for_agent(self, 1).start(env)
        try:
            return method(self, self.hand_env, *args)
        finally:
            self.hand_env = None

    def _env_seed(self) -> int | None:
        return int(self.private_rng.randint(2**31 - 1)) if self.private_rng and self.training else None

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
