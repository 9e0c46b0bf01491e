"""One account on live bars. An environment knows where each day ends; this one must tell from the clock."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kerasrl_fx.data import clock
from kerasrl_fx.market import broker, kernels, sessions
from kerasrl_fx.market.desk import allowed_actions, allowed_key
from kerasrl_fx.market.rules import Rules
from kerasrl_fx.storage import storable


class Turn(NamedTuple):
    """What the agent sees when it has something to decide."""

    observation: np.ndarray
    info: dict[str, Any]
    begins_episode: bool


@storable
class PaperAccount:
    def __init__(self, rules: Rules, pip: float, bar_size: int, continuous: bool) -> None:
        self.rules, self.bar_size, self.continuous = rules, bar_size, continuous
        self.terms = rules.terms(pip, continuous)
        self.tape = np.zeros(2, broker.BAR)  # the bar before, and this one
        self.accounts = np.zeros(1, broker.ACCOUNT)
        self.accounts["over"] = True
        self.opens = 0  # the latest bar's market time
        self.action = 0.0
        self.days_left = 0.0  # in the episode, today included
        self.ended_on = -1  # the trading day on which the last episode ended

    @property
    def position(self) -> float:
        return float(self.accounts["position"][0])

    def order(self, action: float) -> float:
        """Carry out `action` on the next bar. Returns the position in units, as far as leverage allows it now."""
        self.action, terms, bar = action, self.terms[0], self.tape[1]
        held = self.position if self.rules.action_mode == "order" else 0.0
        wanted = held + kernels.lots_of(terms, action) * self.rules.lot_size
        return float(broker.affordable(terms, self.accounts[0], wanted, bar["close"], bar["spread"]))

    def meet(self, opens: int, prices: Sequence[float], spread: float, features: np.ndarray) -> Turn | None:
        """Trade through the bar that opened at market time `opens`. None while no episode is running."""
        account, size, has_break = self.accounts[0], self.bar_size, self.rules.has_break(self.bar_size)
        now, following = zip(*sessions.hours(np.array([opens, opens + size]), size, has_break), strict=True)
        (_, takes_orders, clear), (_, _, next_is_clear) = now, following
        both = np.array([self.opens or opens, opens])
        day_before, day = clock.trading_days(both).tolist()
        self.opens, self.tape[0] = opens, self.tape[1]
        self.tape[1] = (*prices, spread, sessions.swap_days(both)[1], *now)

        past_the_close = day != day_before or (not clear and opens % clock.DAY >= sessions.OPENS)
        if not account["over"] and self.days_left == 1 and past_the_close:
            account["over"], self.ended_on = True, day_before  # the day's last bar never came
        self.days_left -= day != day_before

        if not account["over"]:
            ends_day = clear and not next_is_clear if has_break else (opens + size) % clock.DAY == 0
            return self._go_on(features, day, closing=self.days_left == 1 and ends_day)
        if takes_orders and next_is_clear and day != self.ended_on and np.isfinite(features).all():
            return self._begin(features)
        return None

    def _begin(self, features: np.ndarray) -> Turn:
        endless = self.bar_size >= clock.DAY or self.rules.episode_days == "all"
        self.days_left = math.inf if endless else float(self.rules.episode_days)
        observation = self._blank(features)
        forced = kernels.start(self.terms, self.tape, np.tile(features, 2), self.accounts, 0, 1, 2, observation)
        return Turn(observation, self._allowed(forced), begins_episode=True)

    def _go_on(self, features: np.ndarray, day: int, closing: bool) -> Turn | None:
        account, observation = self.accounts[0], self._blank(features)
        account["bar"], account["last_bar"] = 0, 1 if closing else 2
        *_, executed, forced, _, _ = kernels.step_one(
            self.terms, self.tape, np.tile(features, 2), self.accounts, self.action, observation
        )
        if account["over"]:
            self.ended_on = day
            return None
        return Turn(observation, self._allowed(forced) | {"executed_action": executed}, begins_episode=False)

    def _blank(self, features: np.ndarray) -> np.ndarray:
        return np.empty(len(features) + self.rules.account_features, np.float32)

    def _allowed(self, forced: float) -> dict[str, Any]:
        allowed = allowed_actions(np.array([forced]), self.rules.max_lots, self.continuous)
        return {allowed_key(self.continuous): allowed[0]}
