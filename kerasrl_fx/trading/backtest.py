"""`backtest`: any agent, rule or plain function over every episode of some bars, with a verdict."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kerasrl_fx.data.readers.reader import Source
from kerasrl_fx.experiment.config.contenders import Sources
from kerasrl_fx.experiment.config.plugin import Plugin
from kerasrl_fx.experiment.config.settings import day, listed
from kerasrl_fx.experiment.settlement import with_its_dips_priced
from kerasrl_fx.forecast.dips import widening
from kerasrl_fx.market.market import Day, Market
from kerasrl_fx.market.statement import Statement
from kerasrl_fx.reporting.statistics import Profits, estimate
from kerasrl_fx.reporting.summary import FLAT, Stress, Verdict
from kerasrl_fx.reporting.verdicts import Trial, stress_of, withheld
from kerasrl_fx.storage import PathLike, Stored
from kerasrl_fx.strategies.catalogue import ENTRIES, SETTINGS
from kerasrl_fx.strategies.strategy import Strategy, words
from kerasrl_fx.trading.setup import Setup, seen_days
from kerasrl_fx.trading.trained import load, opened


@dataclass(repr=False)
class Backtest(Statement):
    """A statement with its verdict, which knows of this one try only. `run` corrects for trying several."""

    in_sample: bool = False  # the agent was fitted on some of these days
    own_code: bool = True

    @cached_property
    def judgement(self) -> Verdict:
        if self.in_sample:
            return withheld("No verdict: the agent was fitted on some of these days.")
        profits = Profits(self.daily["net_pnl"].to_numpy()[None], float(np.square(self.record.swing).sum()))
        against, traded = estimate({FLAT: profits}, 1), self.metrics["trades"] > 0
        return Trial(
            [self.market], len(self.daily), traded, against, lambda: Stress(*stress_of(self).tolist()), self.own_code
        ).verdict()

    @property
    def verdict(self) -> str:
        return self.judgement.verdict

    @property
    def has_edge(self) -> bool:
        return bool(self.judgement.has_edge)

    @property
    def sharpe_interval(self) -> tuple[float, float] | None:
        return self.judgement.sharpe_interval

    @property
    def detectable_sharpe(self) -> float | None:
        return self.judgement.detectable_sharpe

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.verdict}"


def backtest(
    agent: Any,
    bars: Market | Source | None = None,
    *,
    continuous: bool | None = None,
    from_day: Day | None = None,
    to_day: Day | None = None,
    plugin: PathLike | Iterable[PathLike] | None = None,
    **options: Any,
) -> Backtest:
    """Trade every episode once, without exploration, and return equity, ledger, metrics and a verdict.

    `agent` is what `train` returned or its file, a keras-rl agent, a Stable-Baselines3 model, a rule (a `Strategy` or
    a name such as "ma-cross"), or a function from an observation (and `info`, if it takes two arguments) to an
    action. `options` are `FXEnv`'s, and a rule's settings. What comes from `train` brings its own, and refuses its
    training days. Bars before `from_day` only warm up the features. `plugin` names the file of your
    own code that a saved agent refers to.
    """
    attached: Stored = {}
    code = Plugin(listed(plugin or []))
    if (
        isinstance(agent, str)
        and not os.path.isfile(agent)
        and (words(agent)[0] in ENTRIES or agent.split("+")[0] in code.names)
    ):
        agent = Sources({}, {}, {}, {}, code).found(agent)
    if isinstance(agent, Strategy):
        agent = agent.with_settings({name: options.pop(name) for name in list(options) if name in SETTINGS})
        whole = Market.of(bars, **options)
        if agent.entry.refits:
            raise ValueError(f"{agent.name} must be trained first. Use train, or run to walk forward.")
        agent.check(whole)
        player, own_code = agent.train(whole, 0), bool(agent.code)
    else:
        player, attached = opened(
            load(agent, code.names) if isinstance(agent, str | os.PathLike) else agent, continuous
        )
        own_code = not attached
        brings_its_own = "setup" in attached and not isinstance(bars, Market)
        whole = attached["setup"].market(bars, **options) if brings_its_own else Market.of(bars, **options)
    days = day(from_day or whole.dates[0]), day(to_day or whole.dates[-1])
    market = whole.widened(widening(whole)).between(*days)
    setup: Setup | None = attached.get("setup") if attached.get("learned", True) else None
    seen = seen_days([*attached.get("covered", []), *([setup.covers] if setup else [])], market)
    if seen and setup:
        first, last = seen
        raise ValueError(
            f"The bars overlap the agent's training days ({first} to {last}), so this would be no test. "
            f"Pass from_day={str(last + 1)!r} (--from {last + 1}), or use later bars."
        )
    tested = Backtest(market, player.play(market).lots, in_sample=bool(seen), own_code=own_code)
    return with_its_dips_priced(tested, whole.between(*days))
