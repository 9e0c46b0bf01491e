"""The user's own features, and the check that they do not look ahead."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

Features = Sequence[str] | Callable[[pd.DataFrame], Any] | None
OWN_HISTORY = 5000  # the bars that a user's function gets in live trading


class LooksAhead(ValueError):
    def __init__(self, function: Any, evidence: str) -> None:
        super().__init__(f"The feature function {_name(function)} looks ahead: {evidence}")


def own_features(bars: pd.DataFrame, features: Any) -> pd.DataFrame:
    """The user's columns, or what their function makes of the bars."""
    if not callable(features):
        names = [features] if isinstance(features, str) else list(features)
        missing = [name for name in names if name not in bars.columns]
        if missing:
            raise ValueError(
                f"The bars have no column {missing[0]!r}, only {', '.join(map(str, bars.columns))}. "
                f"To keep one from a file, pass columns={{{missing[0]!r}: {missing[0]!r}}}."
            )
        return bars[names].astype(np.float64)
    table = pd.DataFrame(features(bars.copy()))
    if isinstance(table.index, pd.DatetimeIndex):
        if len(table) > len(bars) + 1 and table.index[-2] > bars.index[-1]:
            raise LooksAhead(features, "it returns rows later than its argument's. Does it read an outer variable?")
        table = table.reindex(bars.index)
    if len(table) != len(bars):
        raise ValueError(
            f"The feature function {_name(features)} returned {len(table)} rows for {len(bars)} bars. It must "
            "return one for each."
        )
    return table.astype(np.float64)


def check_no_lookahead(bars: pd.DataFrame, function: Any, table: pd.DataFrame) -> None:
    """Recompute on shortened bars: a row that changes when later bars go has looked at them."""
    for cut in _cuts(table):
        try:
            short = own_features(bars.iloc[:cut], function).to_numpy()
        except Exception as error:
            if cut > 2000 or isinstance(error, LooksAhead):
                raise
            continue  # too few bars for this function
        full = table.to_numpy()[:cut]
        if short.shape != full.shape:
            raise LooksAhead(function, "its columns depend on later bars.")
        tolerance = 1e-7 * np.max(np.abs(full), axis=0, initial=0, where=np.isfinite(full))
        same = np.isclose(short, full, rtol=0, atol=tolerance, equal_nan=True)
        if not same.all():
            names = ", ".join(map(repr, table.columns[~same.all(axis=0)]))
            raise LooksAhead(
                function,
                f"column {names} at {bars.index[same.all(axis=1).argmin()]} changes when later bars are removed. "
                "Check for shift(-n), centred windows and statistics of the whole series.",
            )


def _cuts(table: pd.DataFrame) -> list[int]:
    """Mostly near the start, where recomputing is cheap, and two that reach far."""
    ready = int(table.notna().all(axis=1).to_numpy().argmax())
    values = np.nan_to_num(table.to_numpy()[ready:])
    near = values[:5000]
    first_rows = 2 ** np.arange(8) - 1
    scattered = len(near) * (np.arange(1, 25) * 0.618034 % 1)  # in step with no period
    # Where each column is extreme or first moves finds a signal that is seldom on.
    telling = [*near.argmax(axis=0), *near.argmin(axis=0), *(values != values[0]).argmax(axis=0)]
    cuts = {ready + 1 + int(row) for row in (*first_rows, *scattered, *telling)} | {len(table) // 2 + 1, len(table) - 1}
    return sorted(cut for cut in cuts if ready < cut < len(table))


def has_short_memory(bars: pd.DataFrame, features: Features) -> bool:
    """Whether the last row comes out the same from only the last `OWN_HISTORY` bars."""
    if not callable(features) or len(bars) <= OWN_HISTORY:
        return True
    whole, recent = (own_features(each, features).to_numpy() for each in (bars, bars.iloc[-OWN_HISTORY:]))
    return bool(np.allclose(whole[-1], recent[-1], rtol=0, atol=1e-5 * np.nanstd(whole, axis=0)))


def _name(function: Any) -> str:
    return repr(getattr(function, "__name__", function))
