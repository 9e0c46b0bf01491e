"""All that decides a run's results, so that a folder can tell its own run from another."""

import dataclasses
import functools
import hashlib
import inspect
from argparse import Namespace
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import joblib
import numpy as np
import pandas as pd

from kerasrl_fx.experiment.settings import Settings
from kerasrl_fx.experiment.strategies import Strategy
from kerasrl_fx.market.market import Market


def run_identity(settings: Settings, market: Market) -> dict[str, Any]:
    """The data counts by its content, wherever the files lie."""
    code: dict[str, Any] = {strategy.name: _own_code(strategy) for strategy in settings.strategies}
    code["reward"] = market.reward and code_identity(market.reward)
    return settings.as_dict() | {"data": {"fingerprint": market.fingerprint()}, "code": code}


def _own_code(strategy: Strategy) -> dict[str, str]:
    given = {"model": strategy.model, "critic": strategy.critic, "policy": strategy.policy}
    return {"spec": strategy.spec} | {role: code_identity(code) for role, code in given.items() if code is not None}


def code_identity(code: Any, depth: int = 4) -> str:
    """A name for the user's function or policy that changes with its source and with the values that it holds."""
    if isinstance(code, int | float | str | None):
        return repr(code)
    if isinstance(code, np.ndarray | np.generic | pd.DataFrame | pd.Series | set):
        return str(joblib.hash(code))
    held: Mapping[Any, Any] = {}
    if isinstance(code, tuple | list | dict):
        held = code if isinstance(code, dict) else dict(enumerate(code))
    elif isinstance(code, functools.partial):
        held = {"function": code.func, "args": code.args, **code.keywords}
    elif inspect.isfunction(code):
        seen = inspect.getclosurevars(code)
        held = {**seen.nonlocals, **seen.globals, "defaults": code.__defaults__, **(code.__kwdefaults__ or {})}
    elif not isinstance(code, type) and (hasattr(code, "select_action") or _is_settings(code)):
        held = getattr(code, "__dict__", {})
    named = code if hasattr(code, "__name__") else type(code)
    try:
        source = "" if inspect.ismodule(named) else inspect.getsource(named)
    except (OSError, TypeError):
        source = ""
    parts = [source, *(f"{name}={code_identity(value, depth - 1)}" for name, value in held.items() if depth)]
    return f"{named.__name__} ({hashlib.sha256(' '.join(parts).encode()).hexdigest()[:8]})"


def _is_settings(value: Any) -> bool:
    return dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace | Namespace)
