"""A run's settings, from a preset, a TOML file and keyword arguments, and back to TOML."""

import dataclasses
import datetime
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from kerasrl_fx import checks
from kerasrl_fx.data.readers.reader import as_bars
from kerasrl_fx.data.readers.table import ENCODINGS
from kerasrl_fx.data.synthetic import Edge, synthetic_bars
from kerasrl_fx.experiment.strategies import BASELINES, DEFAULT_STRATEGIES, MAIN_STRATEGY, Learning, Strategy
from kerasrl_fx.market.rules import Rules
from kerasrl_fx.storage import PathLike, as_text

Tables = dict[str, dict[str, Any]]
PRESETS: dict[str, Tables] = {
    # A published DDPG trial: order sizes, no caps, positions left open, stable-baselines' settings.
    "reference": {
        "run": {"strategies": ["ddpg"]},
        "account": {"action_mode": "order", "leverage": math.inf, "close_at_end": False},
        "learning": {
            "hidden": [64, 64], "learning_rate": 1e-3, "actor_share": 0.1, "target_model_update": 0.001, "gamma": 0.99,
            "batch_size": 128, "memory_limit": 50_000, "train_interval": 2, "steps": 20_000, "scale_rewards": False,
        },
    }
}  # fmt: skip


@dataclass(frozen=True)
class Walk:
    """Which days are tested, and on which each fold trains."""

    train_days: int = 10
    test_days: int = 1
    folds: int | Literal["all"] | None = None  # None: the last six, or all between the two dates
    expanding: bool = False  # train on every earlier day, not only the last `train_days`
    from_day: datetime.date | None = None
    to_day: datetime.date | None = None
    seed: int = 0
    seeds: int = 1

    def __post_init__(self) -> None:
        for name in ("train_days", "test_days", "seeds", *(["folds"] if isinstance(self.folds, int) else [])):
            checks.whole(name, getattr(self, name))
        checks.whole("seed", self.seed, low=0)

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)


@dataclass(frozen=True)
class Data:
    """`read_bars`' arguments or, without files, those of the synthetic market."""

    files: tuple[str, ...] = ()
    from_python: bool = False  # the bars were a DataFrame, which a TOML file cannot name
    pair: str | None = None
    tz: str | None = None
    timeframe: str | None = None
    columns: dict[str, str] | list[str] | None = None
    dayfirst: bool | None = None
    edge: str = "trend"
    edge_strength: float = 0.2
    market_seed: int = 0

    def __post_init__(self) -> None:
        self._edge()  # a misspelling is an error with files too

    def _edge(self) -> Edge | None:
        return None if self.edge == "none" else Edge(self.edge, self.edge_strength)

    def bars(self, frame: pd.DataFrame | None, days: int) -> pd.DataFrame:
        options: dict[str, Any] = {
            name: getattr(self, name) for name in ("pair", "tz", "timeframe", "columns", "dayfirst")
        }
        if frame is None and not self.files:
            if self.from_python:
                raise ValueError("These settings are from a run on a DataFrame. Give the bars again.")
            frame = synthetic_bars(days, seed=self.market_seed, edge=self._edge())
        return as_bars(self.files if frame is None else frame, **options)


_SECTIONS: dict[str, Any] = {"run": Walk, "data": Data, "account": Rules, "learning": Learning}


@dataclass(frozen=True)
class Settings:
    walk: Walk = field(default_factory=Walk)
    data: Data = field(default_factory=Data)
    account: Rules = field(default_factory=Rules)
    strategies: tuple[Strategy, ...] = ()

    @classmethod
    def gather(
        cls,
        files: Any = None,
        strategies: Sequence[str | Strategy] | str | Strategy | None = None,
        config: PathLike | None = None,
        preset: str | None = None,
        default_strategies: Sequence[str] = DEFAULT_STRATEGIES,
        **options: Any,
    ) -> "Settings":
        """Keyword arguments override the file, which overrides the preset. None means not given."""
        tables: Tables = defaultdict(dict)
        if preset:
            _overlay(tables, PRESETS[checks.one_of("preset", preset, PRESETS)])
        if config:
            _overlay(tables, _read_toml(config))
        given = _by_section(options | _source(files))
        listed = tables["run"].pop("strategies", default_strategies)
        data, account = (_build(name, tables[name] | given[name]) for name in ("data", "account"))
        one_episode = {} if account.episode_days == "all" else {"test_days": account.episode_days}
        walk = _build("run", one_episode | tables["run"] | given["run"])
        own_tables = {_in_any_order(name): table for name, table in tables["strategy"].items()}

        def settled(strategy: Strategy) -> Strategy:
            from_file = tables["learning"] | own_tables.get(_in_any_order(strategy.name), {})
            values = strategy.defaults() | from_file | given["learning"] | dict(strategy.settings)
            return strategy.with_settings(dataclasses.asdict(_build("learning", values)))

        chosen = tuple(map(settled, _learners(listed if strategies is None else strategies)))
        for name in set(tables["strategy"]) - {strategy.name for strategy in chosen}:
            Strategy(name)  # a misspelling would otherwise be ignored
            _build("learning", tables["strategy"][name])
        return cls(walk, data, account, chosen)

    def __post_init__(self) -> None:
        if self.account.episode_days != "all" and self.account.episode_days > self.walk.test_days:
            raise ValueError(
                f"An episode of {self.account.episode_days} days does not fit into test_days={self.walk.test_days}."
            )
        names = [*(strategy.name for strategy in self.strategies), *BASELINES, "optimum"]
        for strategy in self.strategies:
            if names.count(strategy.name) > 1:
                raise ValueError(f"The strategy name {strategy.name!r} is used twice. Give each its own.")
            if self.account.action_mode == "order" and {"limited", "stepped"} & strategy.parts:
                raise ValueError(
                    f"{strategy.name}: limits are about positions, and cannot be mixed with order-size actions."
                )

    def only_strategy(self, command: str) -> Strategy:
        if len(self.strategies) != 1:
            raise ValueError(f"{command} takes one strategy that learns, such as {MAIN_STRATEGY}.")
        return self.strategies[0]

    def as_dict(self) -> dict[str, Any]:
        """In the layout of the TOML file, with every default spelt out."""

        def table(section: Any) -> dict[str, Any]:
            return {
                key: value
                for key, value in msgspec.to_builtins(dataclasses.asdict(section)).items()
                if value is not None
            }

        return {
            "run": {"strategies": [strategy.name for strategy in self.strategies], **table(self.walk)},
            "data": table(dataclasses.replace(self.data, files=tuple(map(as_text, self.data.files)))),
            "account": table(self.account),
            "strategy": {strategy.name: table(strategy.learning) for strategy in self.strategies},
        }

    def as_toml(self) -> str:
        return (
            "# Repeat this run: kerasrl-fx run --config settings.toml\n\n"
            + msgspec.toml.encode(self.as_dict()).decode()
        )


def _overlay(tables: Tables, layer: Tables) -> None:
    for name, table in layer.items():
        tables[name] |= table


def _in_any_order(name: str) -> tuple[str, ...]:
    return tuple(sorted(name.split("+")))


def _by_section(options: Mapping[str, Any]) -> Tables:
    tables: Tables = defaultdict(dict)
    for key, value in options.items():
        if value is not None:
            tables[_section_of(key)][key] = value
    return tables


def _source(files: Any) -> dict[str, Any]:
    """The settings that say where the bars come from."""
    if files is None:
        return {}
    if isinstance(files, pd.DataFrame):
        return {"files": [], "from_python": True}
    return {"files": _absolute(files, Path()), "from_python": False}


def _absolute(files: Any, folder: Path) -> list[str]:
    return [str((folder / Path(str(file)).expanduser()).absolute()) for file in _listed(files)]


def _learners(strategies: Any) -> list[Strategy]:
    """Baselines may be listed, but every run has them anyway."""
    learners = [each for each in _listed(strategies) if each not in BASELINES]
    return [each if isinstance(each, Strategy) else Strategy(str(each)) for each in learners]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _fields(section: str) -> list[str]:
    return [each.name for each in dataclasses.fields(_SECTIONS[section])]


def _section_of(key: str) -> str:
    homes = {name: section for section in _SECTIONS for name in _fields(section)}
    return homes[checks.one_of("setting", key, homes)]


def _build(section: str, values: Mapping[str, Any]) -> Any:
    for key in values:
        if _section_of(key) != section:
            raise ValueError(f"The setting {key!r} belongs under [{_section_of(key)}], not [{section}].")
    plain = {key: _plain(key, value) for key, value in values.items()}
    try:
        return msgspec.convert(plain, _SECTIONS[section], strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"Bad setting under [{section}]: {str(error).replace('$.', '')}") from error


def _plain(key: str, value: Any) -> Any:
    if key in ("from_day", "to_day"):
        return day(value).isoformat()
    return value.item() if isinstance(value, np.generic) else value


def day(value: Any) -> datetime.date:
    """A date, written year first so that day and month cannot be confused."""
    try:
        return pd.to_datetime(str(value), format="ISO8601").date()
    except ValueError as error:
        raise ValueError(f"{value!r} is not a date. Write it as 2019-06-30.") from error


def _read_toml(path: PathLike) -> dict[str, Any]:
    text = str(from_bytes(Path(path).read_bytes(), cp_isolation=ENCODINGS, threshold=1.0).best())
    try:
        document = msgspec.toml.decode(text)
    except msgspec.DecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error
    tables: dict[str, Any] = {}
    for key, value in document.items():
        if isinstance(value, dict) and key != "columns":
            tables.setdefault(checks.one_of("section", key, [*_SECTIONS, "strategy"]), {}).update(value)
        else:  # a setting above every section
            tables.setdefault("run" if key == "strategies" else _section_of(key), {})[key] = value
    if not all(isinstance(table, dict) for table in tables.get("strategy", {}).values()):
        raise ValueError(f'{path}: one strategy\'s settings go under a heading such as [strategy."dqn+limited"].')
    if files := tables.get("data", {}).get("files"):
        tables["data"]["files"] = _absolute(files, Path(path).parent)
    return tables
