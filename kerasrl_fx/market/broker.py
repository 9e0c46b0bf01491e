"""The one broker step. Environments, backtests and counterfactual replay all go through `step`.

Prices are bids, and the ask is the bid plus the spread. Money is float64 in the quote currency.
"""

from collections.abc import Callable
from typing import TypeVar

import numba
import numpy as np

TERMS = np.dtype(
    [(name, "f8") for name in (
        "lot", "max_lots", "pip", "commission", "slippage", "swap_long", "swap_short", "stop_loss", "take_profit",
        "leverage", "close_out", "capital", "reward_unit",
    )] + [("orders", "?"), ("close_at_end", "?"), ("continuous", "?"), ("has_stops", "?")],
    align=True,
)  # fmt: skip
VARYING_COSTS = ("swap_long", "swap_short", "commission")  # a unit, on top of the constant ones in the terms
BAR = np.dtype(
    [(name, "f8") for name in ("open", "high", "low", "close", "spread")]
    + [(name, "f4") for name in VARYING_COSTS]
    + [
        (
            "swap_days",
            "i2",
        ),  # rollovers since the previous bar opened, the one that covers the weekend counted three times
        ("tradable", "?"),  # it opens outside the daily break
        ("takes_orders", "?"),  # it closes outside the daily break
        ("clear", "?"),  # no part of it lies in the daily break
    ],
    align=True,
)
ACCOUNT = np.dtype(
    [("bar", "i8"), ("last_bar", "i8"), ("nb_fills", "i8")]
    + [(name, "f8") for name in ("cash", "position", "entry", "equity", "pnl", "traded", "cost", "executed")]
    + [("ruined", "?"), ("over", "?")],
    align=True,
)
FILL = np.dtype(
    [("bar", "i8"), ("reason", "i8")]
    + [
        (name, "f8")
        for name in ("units", "price", "requested_price", "spread", "commission", "slippage", "swap", "position")
    ]
)
REASONS = ("order", "stop_loss", "take_profit", "margin", "episode_end", "swap")
ORDER, STOP_LOSS, TAKE_PROFIT, MARGIN, EPISODE_END, SWAP = range(len(REASONS))
_NOT_REACHED = -np.inf

_Function = TypeVar("_Function", bound=Callable[..., object])


def compiled(function: _Function) -> _Function:
    """Nothing compiled this way allocates, and counting references to arrays would cost more than a step."""
    options = {"cache": True, "error_model": "numpy", "_nrt": False, "forceinline": True}
    kernel: _Function = numba.njit(**options)(function)  # type: ignore[call-overload]
    return kernel


@compiled
def open_account(terms: np.record, bar: np.record, account: np.record, first_bar: int, last_bar: int) -> None:
    account.bar, account.last_bar = first_bar, last_bar
    account.cash = account.equity = terms.capital if terms.capital > 0 else terms.max_lots * terms.lot * bar.close
    account.position = account.entry = account.pnl = account.traded = account.cost = account.executed = 0.0
    account.ruined = account.over = False


@compiled
def step(
    terms: np.record, decided: np.record, bar: np.record, account: np.record, lots: float, ledger: np.ndarray | None
) -> None:
    """Carry out a decision made at the close of `decided`, through the whole of `bar`, which follows it.

    `lots` is the target position, or the order's size. Fills go into `ledger` unless that is None.
    """
    account.bar += 1
    account.traded = account.cost = 0.0
    held = account.position
    if held != 0:
        if bar.swap_days:
            _charge_swap(terms, decided, bar, account, ledger)
        _protect(terms, bar, account, bar.open, bar.open, ledger)

    before = account.position
    target = lots * terms.lot + (before if terms.orders else 0.0)
    # A gap that has just forced the position out must not be undone by the decision to hold it.
    stale = before != held and target * held > 0
    if target != before and decided.takes_orders and bar.tradable and not stale:
        units = affordable(terms, account, target, bar.open, bar.spread) - before
        if units != 0:
            _fill(terms, bar, account, units, bar.open, np.nan, ORDER, ledger)
    ordered = account.position - before

    if account.position != 0:
        # A range that reaches into the break may hold the rollover dip: it can cost, but never pay.
        low = bar.low if bar.clear or account.position > 0 else bar.open
        high = bar.high if bar.clear or account.position < 0 else bar.open
        _protect(terms, bar, account, low, high, ledger)
    account.executed = (ordered if terms.orders else account.position) / terms.lot
    account.ruined = terms.leverage < np.inf and _equity(account, bar.close, bar.spread) <= 1e-6
    account.over = account.ruined or account.bar == account.last_bar
    if account.position != 0 and (account.ruined or (account.over and terms.close_at_end)):
        _fill(terms, bar, account, -account.position, bar.close, np.nan, EPISODE_END, ledger)
    equity = _equity(account, bar.close, bar.spread)
    account.pnl, account.equity = equity - account.equity, equity


@compiled
def _equity(account: np.record, bid: float, spread: float) -> float:
    return float(account.cash + account.position * (bid + spread if account.position < 0 else bid))


@compiled
def affordable(terms: np.record, account: np.record, target: float, bid: float, spread: float) -> float:
    """`target`, or as much of it as the leverage allows. Reducing a position is always allowed."""
    buying_power = _equity(account, bid, spread) * terms.leverage
    if terms.leverage == np.inf or abs(target) * (bid + spread) <= buying_power:
        return target
    most = np.floor(buying_power / (bid + spread) / terms.lot) * terms.lot
    side = np.sign(target)
    return float(side * min(abs(target), max(most, side * account.position, 0.0)))


@compiled
def _protect(
    terms: np.record, bar: np.record, account: np.record, low: float, high: float, ledger: np.ndarray | None
) -> None:
    """Close the position if the bid, moving from the open through `low` and `high`, forces it out."""
    # Exit prices times the side, so that lower is worse for longs and shorts alike.
    side = 1.0 if account.position > 0 else -1.0
    to_exit = bar.spread if side < 0 else 0.0  # a short leaves at the ask
    start = side * (bar.open + to_exit)
    worst, best = (low, high) if side > 0 else (-(high + to_exit), -(low + to_exit))
    touch = 1e-7 * terms.pip

    level, reason = _close_out_level(terms, account, side, worst), MARGIN
    if bar.tradable and terms.has_stops:
        stop, target = side * account.entry - terms.stop_loss, side * account.entry + terms.take_profit
        if worst <= stop + touch and stop >= level:
            level, reason = stop, STOP_LOSS
        elif level == _NOT_REACHED and best >= target - touch:
            level, reason = target, TAKE_PROFIT
    if level != _NOT_REACHED:
        reached = max(level, start) if reason == TAKE_PROFIT else min(level, start)  # a gap fills at the open
        _fill(terms, bar, account, -account.position, side * reached - to_exit, side * level, reason, ledger)


@compiled
def _close_out_level(terms: np.record, account: np.record, side: float, worst: float) -> float:
    """Where equity falls to the close-out share of the required margin, if that is before `worst`."""
    size = abs(account.position)
    if terms.leverage < np.inf and (account.cash + size * worst) * terms.leverage < terms.close_out * size * abs(worst):
        return float(-account.cash / (size * max(1 - side * terms.close_out / terms.leverage, 1e-12)))
    return _NOT_REACHED


@compiled
def _fill(
    terms: np.record,
    bar: np.record,
    account: np.record,
    units: float,
    bid: float,
    requested: float,
    reason: int,
    ledger: np.ndarray | None,
) -> None:
    quote = bid + bar.spread if units > 0 else bid
    slippage = 0.0 if reason == TAKE_PROFIT else terms.slippage  # a limit order gets its price or better
    price = quote + slippage if units > 0 else quote - slippage
    size, position, commission = abs(units), account.position + units, terms.commission + bar.commission
    if position * account.position <= 0:
        account.entry = price
    elif abs(position) > abs(account.position):
        account.entry += (price - account.entry) * units / position
    account.position = position
    account.cash -= units * price + size * commission
    account.traded += size
    account.cost += size * (bar.spread / 2 + slippage + commission)
    if ledger is not None:
        line = _new_line(account, reason, ledger)
        line.units, line.price, line.requested_price = units, price, quote if np.isnan(requested) else requested
        line.spread, line.commission, line.slippage = size * bar.spread / 2, size * commission, size * slippage


@compiled
def _charge_swap(
    terms: np.record, decided: np.record, bar: np.record, account: np.record, ledger: np.ndarray | None
) -> None:
    rate = terms.swap_long + decided.swap_long if account.position > 0 else terms.swap_short + decided.swap_short
    earned = abs(account.position) * bar.swap_days * rate
    account.cash += earned
    account.cost -= earned
    if ledger is not None:  # noqa: SIM102 (Numba removes the branch only in this form)
        if earned != 0:
            _new_line(account, SWAP, ledger).swap = earned


@compiled
def _new_line(account: np.record, reason: int, ledger: np.ndarray) -> np.record:
    line: np.record = ledger[account.nb_fills]
    account.nb_fills += 1
    line.bar, line.reason, line.position = account.bar, reason, account.position
    return line
