"""What the FX side stored in format version 1, as it is stored today.

Each function in `FROM_VERSION_1` takes an object's old attributes, in which the objects are already today's, and
returns its stored form. A class that is not listed has kept its name, and stores what it did.
"""

from collections.abc import Callable

import numpy as np

from kerasrl_fx.storage.kinds import CLASSES, Stored

_DAY = 86_400 * 10**9
_SWAPS = ("swap_long_pips", "swap_short_pips")


def _account(old: Stored) -> Stored:
    """Version 1 assumed a spread of one pip."""
    return {"fallback_spread_pips": 1.0, **old}


def without_idle_swap(account: Stored, bar_size: int) -> Stored:
    """Version 1 took swap even where no position was held overnight, and never charged it."""
    is_idle = bar_size < _DAY and account.get("episode_days") == 1
    return account | dict.fromkeys(_SWAPS, 0.0) if is_idle else account


def _contract(old: Stored, pip: float) -> object:
    rules = vars(old["rules"]) | ({"episode_days": "all"} if old["bar_size"] >= _DAY else {})
    rules = without_idle_swap(rules, old["bar_size"])
    return CLASSES["contract"](old["pair"], pip, old["bar_size"], CLASSES["rules"](**rules))


def _setup(old: Stored) -> Stored:
    pip = old["rules"].pip_size or (0.01 if old["pair"].endswith("JPY") else 0.0001)
    kept = ("features", "scaling", "first_day", "last_day", "synthetic", "short_memory")
    return {"contract": _contract(old, pip), "constant_features": True, **{name: old[name] for name in kept}}


def _market(old: Stored) -> Stored:
    spans = old["spans"]
    if old["bar_size"] >= _DAY:
        spans = np.arange(*spans[0])[:, None] + np.arange(2)
    bars = {name: old["tape"][name] for name in ("open", "high", "low", "close", "spread", "swap_days")}
    return old | {"contract": _contract(old, old["pip"]), "bars": bars, "spans": spans}


def _paper_account(old: Stored) -> Stored:
    action, most = old["action"], old["rules"].max_lots
    return old | {
        "account": {name: old["accounts"][name].item() for name in old["accounts"].dtype.names},
        "lots": float(round(min(max(action, -1), 1) * most) if old["continuous"] else action - most),
    }


# A class's name in version 1, with its kind today and the function.
FROM_VERSION_1: dict[str, tuple[str, Callable[[Stored], Stored]]] = {
    "Rules": ("rules", _account),
    "Setup": ("setup", _setup),
    "Market": ("market", _market),
    "PaperAccount": ("paper-account", _paper_account),
}


def settings_from_version_1(tables: Stored) -> Stored:
    """A settings.toml. Its strategies' tables still spell out settings that they have no use for."""
    account, data = _account(tables.get("account", {})), tables["data"] | {"constant_features": True}
    if "spread_pips" in account:
        del account["fallback_spread_pips"]
    if data.get("files") or data["from_python"]:
        data = {key: value for key, value in data.items() if key not in ("edge", "edge_strength", "market_seed")}
    walk = tables["run"]
    return tables | {"run": {"folds": "all" if "from_day" in walk else 6} | walk, "account": account, "data": data}


def fold_from_version_1(document: Stored, pair: str, episodes: np.ndarray) -> Stored:
    """Version 1 had the full short position where nothing is decided."""
    old = document["fold"]
    lots = np.zeros(len(old["lots"]), int)
    for first, last in episodes:
        lots[first:last] = old["lots"][first:last]
    training = {"curve": old["curve"], "stood_aside": old["stood_aside"]}
    return {"key": [*old["key"], pair], "lots": lots, "training": training, "blocked": old["blocked"]}


def results_from_version_1(document: Stored) -> Stored:
    unknown = dict.fromkeys(("has_edge", "sharpe_interval", "detectable_sharpe", "net_pnl_percent"))
    strategies = {name: unknown | {"comparisons": {}} | old for name, old in document["strategies"].items()}
    return document | {"strategies": strategies, "checksums": {}}
