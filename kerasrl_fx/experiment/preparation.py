"""From a call's arguments to settings and a market, and from those to a run that is ready to start."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.data.description import counted, describe
from kerasrl_fx.experiment import optimum
from kerasrl_fx.experiment.folds import DEFAULT_FOLDS, Fold, plan
from kerasrl_fx.experiment.identity import run_identity
from kerasrl_fx.experiment.settings import Settings
from kerasrl_fx.experiment.statistics import MIN_DAYS
from kerasrl_fx.market.market import Market
from kerasrl_fx.market.rules import DEFAULT_SPREAD_PIPS


def prepare(
    bars: Any, strategies: Any, features: Any, reward: Any, spare_folds: int = 0, **options: Any
) -> tuple[Settings, pd.DataFrame, Market]:
    settings = Settings.gather(bars, strategies, **options)
    walk, data = settings.walk, settings.data
    folds = MIN_DAYS if walk.folds == "all" else walk.folds or DEFAULT_FOLDS
    synthetic_days = walk.train_days + (folds + spare_folds) * walk.test_days
    bars = data.bars(bars if isinstance(bars, pd.DataFrame) else None, synthetic_days)
    market = Market(bars, data.pair, features=features, reward=reward, **dataclasses.asdict(settings.account))
    return settings, bars, market


@dataclass(frozen=True)
class Run:
    """It keeps only the days that its folds use, since training needs the room."""

    settings: Settings
    folds: list[Fold]
    market: Market
    identity: dict[str, Any]
    assumptions: dict[str, str]
    planted: pd.DataFrame | None  # the bars, if their edge has a known optimum

    @classmethod
    def of(cls, settings: Settings, bars: pd.DataFrame, market: Market) -> "Run":
        folds = plan(market.dates, settings.walk)
        if market.bar_size >= clock.DAY and market.rules.action_mode == "order" and len(folds) > 1:
            raise ValueError("On daily bars a position passes from fold to fold, so order sizes need --folds 1.")
        return cls(
            settings,
            folds,
            market.between(folds[0].train_from, folds[-1].test_to),
            run_identity(settings, market),
            describe(bars) | _trading_terms(market, "spread" in bars, settings.walk.test_days),
            bars if optimum.is_known(bars, market) else None,
        )


def _trading_terms(market: Market, has_spread: bool, test_days: int) -> dict[str, str]:
    rules = market.rules
    if rules.spread_pips is not None:
        spread = f"{rules.spread_pips:g} pips, as given"
    elif has_spread:
        spread = f"the data's own, and {DEFAULT_SPREAD_PIPS:g} pip where it has none"
    else:
        spread = f"{DEFAULT_SPREAD_PIPS:g} pip, assumed"
    if market.bar_size >= clock.DAY:
        overnight, length = True, "one over all the folds"
    else:
        days = test_days if rules.episode_days == "all" else rules.episode_days
        overnight, length = days > 1, counted(days, "trading day")
    swap = f"{rules.swap_long_pips:g} pips a day long, {rules.swap_short_pips:g} short, on positions held overnight"
    actions = "orders" if rules.action_mode == "order" else "positions"
    ending = "closed out with costs" if rules.close_at_end else "left open and marked to market"
    return {
        "Pair": market.pair,
        "Spread": spread,
        "Other costs": f"commission {rules.commission_pips:g} and slippage {rules.slippage_pips:g} pips each way",
        "Swap": swap if overnight else "none: no position is held overnight",
        "Size": f"{actions} of up to {rules.max_lots} lots of {rules.lot_size:,}",
        "Fills": "at the next bar's open" + (", and none from 16:50 to 18:15 New York" if market.has_break else ""),
        "Episodes": f"{length}, {ending}",
    }
