"""All that decides a run's results and can be read off beforehand, so that a folder can tell its own run."""

import copy
import functools
import hashlib
import inspect
import json
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType, MethodType, ModuleType

import joblib
import numpy as np
import pandas as pd

from kerasrl_fx.experiment.plan import Plan
from kerasrl_fx.market.market import Outcome, Reward
from kerasrl_fx.storage import Stored

_DEEPEST = 12
# Of version 1's tables, these are what today's can be compared with.
_KEPT_FROM_VERSION_1 = {
    "run": ("strategies", "train_days", "test_days", "expanding", "from_day", "to_day", "seed", "seeds"),
    "account": (
        "spread_pips", "commission_pips", "slippage_pips", "stop_loss_pips", "take_profit_pips", "lot_size", "max_lots",
        "action_mode", "capital", "leverage", "margin_close_out", "close_at_end", "daily_break", "pip_size",
        "swap_long_pips", "swap_short_pips",
    ),
}  # fmt: skip


def identity(plan: Plan) -> Stored:
    """Data and features count by their content. What the user's other code does is tested by running a fold again."""
    markets, settings = plan.basket.markets, plan.settings
    code = {each.name: {role: source_of(own) for role, own in each.code.items()} for each in settings.strategies}
    fingerprint = " ".join(market.fingerprint(with_features=market.features is not None) for market in markets)
    found = plan.tables | {
        "account": {key: value for key, value in plan.tables["account"].items() if key != "rates"},
        "data": {"fingerprint": fingerprint, "features": markets[0].feature_names},
        "code": code | {"reward": settings.reward and _answers_of(settings.reward)},
    }
    plain: Stored = json.loads(json.dumps(found))
    return plain


def difference(stored: object, given: object, place: str = "") -> str | None:
    """The first, in words."""
    if isinstance(stored, dict) and isinstance(given, dict):
        found = (difference(stored.get(key), given.get(key), f"{place}.{key}") for key in stored | given)
        return next((each for each in found if each), None)
    return None if stored == given else f"{place[1:]} was {str(stored)[:80]}, and is now {str(given)[:80]}"


def from_version_1(old: Stored, today: Stored, plan: Plan) -> Stored:
    """Today's identity, with whatever version 1 recorded in its place."""
    migrated = today | {
        section: today[section] | {key: old[section].get(key) for key in keys}
        for section, keys in _KEPT_FROM_VERSION_1.items()
    }
    migrated["strategy"] = {
        name: {key: old["strategy"].get(name, {}).get(key, value) for key, value in table.items()}
        for name, table in today["strategy"].items()
    }
    if old["data"]["fingerprint"] != plan.basket.markets[0].fingerprint():
        migrated["data"] = old["data"]
    if isinstance(old["run"].get("folds"), int):
        migrated["run"]["folds"] = old["run"]["folds"]
    return migrated


def source_of(code: object) -> str:
    try:
        source = inspect.getsource(code if inspect.isroutine(code) or isinstance(code, type) else type(code))
    except (OSError, TypeError):  # typed at a prompt, or built in
        return ""
    return hashlib.sha256(source.encode()).hexdigest()[:8]


def _answers_of(reward: Reward) -> str:
    """To outcomes of every size, also those that one fold might never meet. A copy is asked, as it may keep state."""
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 0, 1], (6, 4096)) * 10 ** rng.uniform(-2, 7, (6, 4096))
    pips, pnl, equity, position, traded, cost = values
    with np.errstate(all="ignore"):
        answers = np.asarray(
            copy.deepcopy(reward)(Outcome(pips, pnl, np.abs(equity) + 1, position, np.abs(traded), np.abs(cost)))
        )
    return f"a function whose answers sum up as {str(joblib.hash(answers.astype(np.float32)))[:8]}"


def values_held(code: object) -> str:
    """A digest of all that the user's code can reach. It may change when nothing that matters has, which costs time."""
    digest, seen, waiting = hashlib.sha256(), {}, [(code, 0)]
    while waiting:
        value, depth = waiting.pop()
        if isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
            digest.update(str(joblib.hash(value)).encode())
        elif (held := _held_by(value)) is None:
            digest.update(repr(value).encode())
        elif id(value) not in seen and depth < _DEEPEST:
            seen[id(value)] = value  # kept, so that its id is not used again
            waiting += [(each, depth + 1) for each in held]
    return digest.hexdigest()[:16]


def _held_by(value: object) -> list[object] | None:
    """None for what is its own `repr`. Libraries are known by name."""
    if isinstance(value, ModuleType | type | FunctionType) and not _is_the_users(value):
        return [value.__name__]
    if isinstance(value, FunctionType):
        names, codes = set(), [value.__code__]
        for code in codes:  # comprehensions and inner functions have their own
            names |= set(code.co_names)
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        constants = [
            each for code in codes for each in (code.co_code, *code.co_consts) if not isinstance(each, CodeType)
        ]
        outer = [value.__globals__[name] for name in sorted(names) if name in value.__globals__]
        cells = list(inspect.getclosurevars(value).nonlocals.values())
        return [*constants, *outer, *cells, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        return [each for item in value.items() if not str(item[0]).startswith("_abc") for each in item]
    if isinstance(value, list | tuple):
        return list(value)
    if not type(value).__dictoffset__:
        return None
    own = {name: each for name, each in vars(value).items() if name == "__call__" or not name.startswith("__")}
    return [own, *(value.__bases__ if isinstance(value, type) else [type(value)])]


def _is_the_users(thing: ModuleType | type | FunctionType) -> bool:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    package = name.partition(".")[0]
    file = vars(sys.modules[name]).get("__file__") if name in sys.modules else ""
    is_installed = package in sys.stdlib_module_names or package == "kerasrl_fx" or "-packages" in str(file)
    return name == "__main__" or not is_installed
