"""Turns a network's output into one allowed action for each of n environments.

A nest of limits, annealers and a choosing policy is unwrapped here, so that the limits intersect,
the choice is made once and every limit hears the result.
"""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from rl.policy import GreedyQPolicy, LinearAnnealedPolicy, Policy

from kerasrl_fx.policies import choice
from kerasrl_fx.policies.limit_state import LimitState

# The limits that a decider applies while it runs a third-party policy. Inside that policy they only pass calls on.
in_force: ContextVar[Sequence[Any] | None] = ContextVar("in_force", default=None)


def nest(policy: Any) -> Iterator[Any]:
    """A policy and those inside it, outermost first."""
    while policy is not None:
        yield policy
        policy = getattr(policy, "inner_policy", None) or _wrapped(policy)


def _wrapped(policy: Any) -> Any:
    """The limited policy that a user's wrapper holds, whatever it calls it."""
    held = [each for each in getattr(policy, "__dict__", {}).values() if isinstance(each, Policy)]
    return next((each for each in held if is_limit(each) or isinstance(each, LinearAnnealedPolicy)), None)


def is_limit(policy: Any) -> bool:
    return hasattr(type(policy), "radius")


def chooser(policy: Any) -> Any:
    """The outermost policy that does more than limit or anneal, if there is one."""
    for each in nest(policy):
        method = getattr(each.select_action, "__func__", None)
        if method is not LinearAnnealedPolicy.select_action and not getattr(method, "only_limits", False):
            return each
    return None


class Decider:
    """`policy` chooses, or else `default`. The limits in it and in `inherited` all hold."""

    def __init__(self, policy: Any, size: int, *, inherited: Any = None, default: Any = None, rng: Any = np.random):
        policies = list({id(each): each for each in (*nest(policy), *nest(inherited))}.values())
        limits = [each for each in policies if is_limit(each)]
        self.limits = LimitState(limits, size)
        self._annealers = [each for each in policies if isinstance(each, LinearAnnealedPolicy)]
        self._chooser = chooser(policy) or default
        self._q_chooser = self._chooser or GreedyQPolicy()
        self._rule = choice.rule_for(self._q_chooser)
        self._rng = next((limit.rng for limit in limits if limit.rng), rng)

    @classmethod
    def for_agent(cls, agent: Any, size: int, default: Any = None, rng: Any = np.random) -> "Decider":
        """In `test()` the test policy chooses, and the training policy's limits still hold."""
        policy = getattr(agent, "policy", None)
        if agent.training:
            return cls(policy, size, default=default, rng=rng)
        return cls(getattr(agent, "test_policy", None), size, inherited=policy, rng=rng)

    def start(self, env: Any) -> None:
        """Call when a `fit` or `test` on `env` begins."""
        metadata = getattr(env, "metadata", None) or {}
        if self.limits.limits and metadata.get("actions_are_orders"):
            raise ValueError(
                "Limits are about positions, but this environment's actions are order sizes: holding "
                '"buy 5" would buy on every bar. Use action_mode="position", or drop the limit.'
            )
        for limit in self.limits.limits:
            limit.tally[:] = 0

    def _anneal(self) -> None:
        for annealer in self._annealers:
            setattr(annealer.inner_policy, annealer.attr, annealer.get_current_value())

    def allowed_actions(self, nb_actions: int, env_mask: np.ndarray | None) -> np.ndarray | None:
        self._anneal()
        return self.limits.mask(nb_actions, env_mask)

    def allowed_range(self, action_size: int, env_range: np.ndarray | None) -> np.ndarray | None:
        self._anneal()
        return self.limits.interval(action_size, env_range)

    def choose(self, q: np.ndarray, allowed: np.ndarray | None, commit: bool = True) -> np.ndarray:
        """One discrete action for each row of `q`."""
        choice.check_values(q)
        masked = q if allowed is None else np.where(allowed, q, -np.inf)
        picked = self._run(self._rule, self._q_chooser, masked, self._rng)
        rows = np.arange(len(q))
        if not choice.is_batched(self._rule) and ((picked < 0) | (picked >= q.shape[1])).any():
            raise ValueError(f"{type(self._q_chooser).__name__} chose {picked}, but there are {q.shape[1]} actions.")
        if allowed is None:
            return picked
        actions, legal = picked, allowed[rows, picked]
        if not legal.all():
            distance = np.abs(np.arange(q.shape[1]) - picked[:, None])
            actions = np.where(allowed, distance, np.inf).argmin(axis=1)
        if commit and self.limits.limits:
            best = q.argmax(axis=1)
            wanted = np.where(legal & (q[rows, best] > masked.max(axis=1)), best, picked)
            self._commit(actions, allowed, np.abs(wanted - self.limits.current[:, 0]))
        return actions

    def constrain(
        self, proposals: np.ndarray, allowed: np.ndarray | None, bounds: np.ndarray | None, commit: bool = True
    ) -> np.ndarray:
        """One continuous action for each row of `proposals`."""
        if self._chooser is not None:
            if choice.is_batched(self._rule):
                raise ValueError(
                    f"{type(self._chooser).__name__} needs Q-values, and these actions are continuous. "
                    "Give the limit inner_policy=None to wrap the agent's own choice."
                )
            rows = [self._run(self._chooser.select_action, action=row) for row in proposals]
            proposals = np.array(rows, proposals.dtype).reshape(proposals.shape)
        return self.project(proposals, allowed, bounds, commit)

    def project(
        self, proposals: np.ndarray, allowed: np.ndarray | None, bounds: np.ndarray | None, commit: bool = True
    ) -> np.ndarray:
        choice.check_values(proposals, "actions")
        if bounds is not None:
            proposals = np.minimum(np.maximum(proposals, bounds[0]), bounds[1])
        if allowed is None:
            return proposals
        actions = self.limits.project(proposals, allowed)
        if commit and self.limits.limits:
            self._commit(actions, allowed, np.abs(proposals - self.limits.current).max(axis=1))
        return actions

    def _commit(self, actions: np.ndarray, allowed: np.ndarray, wanted_move: np.ndarray) -> None:
        radii = self.limits.radii()
        changes = np.count_nonzero(self.limits.commit(actions, allowed))
        for limit, radius in zip(self.limits.limits, radii, strict=True):
            blocked = np.count_nonzero(wanted_move > np.maximum(radius, limit.dead_band))
            limit.tally += np.array([len(actions), blocked, changes])

    def _run(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        token = in_force.set(self.limits.limits)
        try:
            return function(*args, **kwargs)
        finally:
            in_force.reset(token)
