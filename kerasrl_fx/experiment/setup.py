"""What an agent from `train` carries along, and the markets that it therefore refuses."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from kerasrl_fx.data.features import Scaling
from kerasrl_fx.data.timeframes import spell
from kerasrl_fx.market.market import Market
from kerasrl_fx.market.rules import Rules
from kerasrl_fx.storage import storable


@storable
@dataclasses.dataclass(frozen=True)
class Setup:
    """How to see a market, and which days have been seen."""

    pair: str
    rules: Rules
    features: Any
    scaling: Scaling | None
    bar_size: int
    first_day: str
    last_day: str
    synthetic: str | None
    short_memory: bool = True  # the features need no more bars than a Trader keeps

    def market(self, bars: Any, **overrides: Any) -> Market:
        options = {**dataclasses.asdict(self.rules), "features": self.features, "scaling": self.scaling}
        market = Market(bars, **options | overrides)
        if market.pair != self.pair and not overrides.get("pair"):
            raise ValueError(
                f"The agent was trained on {self.pair}, but the bars are {market.pair}. If you mean it, pass "
                "pair= (--pair)."
            )
        if market.bar_size != self.bar_size:
            raise ValueError(
                f"The agent was trained on bars of {spell(self.bar_size)}, not {spell(market.bar_size)}. "
                "Pass timeframe= (--timeframe)."
            )
        return market

    def refuse_seen_days(self, market: Market) -> None:
        first, last = np.datetime64(self.first_day), np.datetime64(self.last_day)
        other_prices = self.synthetic and market.synthetic and self.synthetic != market.synthetic
        if ((market.dates >= first) & (market.dates <= last)).any() and not other_prices:
            raise ValueError(
                f"The bars overlap the agent's training days ({first} to {last}), so this would be no test. "
                f"Pass from_day={str(last + 1)!r} (--from {last + 1}), or use later bars."
            )
        if market.dates[0] < first and not other_prices:
            warnings.warn(
                f"The agent has seen later days ({first} on), so it could not have traded these.", stacklevel=3
            )
