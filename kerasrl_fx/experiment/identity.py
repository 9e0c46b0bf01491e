"""All that decides a run's results and can be read off beforehand, so that a folder can tell its own run."""

import copy
import hashlib
import inspect
import json

import joblib
import numpy as np

from kerasrl_fx.experiment.plan import Plan
from kerasrl_fx.market.market import Outcome, Reward
from kerasrl_fx.storage import Stored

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
