"""The account's rules: sizes, costs, stops, margin and episodes."""

import math
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from kerasrl_fx import checks
from kerasrl_fx.data import clock, pairs
from kerasrl_fx.market import broker
from kerasrl_fx.storage import storable

DEFAULT_SPREAD_PIPS = 1.0


@storable
@dataclass(frozen=True)
class Rules:
    """Costs in pips apply to each unit traded. docs/market.md explains every rule."""

    spread_pips: float | None = None  # None: the data's own, else 1.0
    commission_pips: float = 0.0  # each way
    slippage_pips: float = 0.0
    swap_long_pips: float = 0.0  # a day; positive is earned
    swap_short_pips: float = 0.0
    stop_loss_pips: float | None = None  # from the average entry price
    take_profit_pips: float | None = None
    lot_size: int = 1000
    max_lots: int = 5
    action_mode: Literal["position", "order"] = "position"
    capital: float | None = None  # None: the full position's value at the episode's first price
    leverage: float = 25.0  # infinite: no margin, and no ruin
    margin_close_out: float = 0.5
    episode_days: int | Literal["all"] = 1
    close_at_end: bool = True
    daily_break: bool = True
    pip_size: float | None = None  # None: from the pair

    def __post_init__(self) -> None:
        for name in ("spread_pips", "commission_pips", "slippage_pips"):
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name), 0, 1e6)
        for name in ("stop_loss_pips", "take_profit_pips", "capital", "pip_size"):
            if getattr(self, name) is not None:
                checks.positive(name, getattr(self, name))
        for name in ("swap_long_pips", "swap_short_pips"):
            checks.number(name, getattr(self, name), -1e6, 1e6)
        for name in ("lot_size", "max_lots", *(["episode_days"] if self.episode_days != "all" else [])):
            object.__setattr__(self, name, checks.whole(name, getattr(self, name)))
        checks.number("leverage", self.leverage, 1, math.inf)
        checks.number("margin_close_out", self.margin_close_out, 0, 1)
        checks.one_of("action_mode", self.action_mode, ("position", "order"))

    @classmethod
    def of(cls, **options: Any) -> "Rules":
        """As the constructor, but a misspelt name gets a suggestion."""
        for name in options:
            checks.one_of("option", name, [each.name for each in fields(cls)])
        return cls(**options)

    @property
    def has_stops(self) -> bool:
        return self.stop_loss_pips is not None or self.take_profit_pips is not None

    @property
    def account_features(self) -> int:
        """How many values end an observation: the position and, with stops, the open profit."""
        return 1 + self.has_stops

    def has_break(self, bar_size: int) -> bool:
        return self.daily_break and bar_size < clock.DAY

    def pip(self, pair: str) -> float:
        return self.pip_size or pairs.pip_size(pair)

    def spreads(self, pip: float, own: Any) -> np.ndarray:
        """The spread that applies, in price units, given the data's `own`. A zero there means unknown."""
        if self.spread_pips is not None:
            return np.full(np.shape(own), self.spread_pips * pip)
        return np.where(own > 0, own, DEFAULT_SPREAD_PIPS * pip)

    def terms(self, pip: float, continuous: bool, reward_scale: float = 1.0) -> np.ndarray:
        """The rules as the broker step reads them, in price units."""
        terms = np.zeros(1, broker.TERMS)
        values = {
            "lot": self.lot_size,
            "max_lots": self.max_lots,
            "pip": pip,
            "commission": self.commission_pips * pip,
            "slippage": self.slippage_pips * pip,
            "swap_long": self.swap_long_pips * pip,
            "swap_short": self.swap_short_pips * pip,
            "stop_loss": (self.stop_loss_pips or np.inf) * pip,
            "take_profit": (self.take_profit_pips or np.inf) * pip,
            "leverage": self.leverage,
            "close_out": self.margin_close_out,
            "capital": self.capital or 0,
            "reward_unit": pip * self.lot_size * self.max_lots / reward_scale,
            "orders": self.action_mode == "order",
            "close_at_end": self.close_at_end,
            "continuous": continuous,
            "has_stops": self.has_stops,
        }
        terms[0] = tuple(values[name] for name in broker.TERMS.names or ())
        return terms
