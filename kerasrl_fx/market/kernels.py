"""Compiled loops around the broker step: one account, many, a replay, and what-ifs."""

from typing import Any

import numba
import numpy as np

from kerasrl_fx.market import broker
from kerasrl_fx.market.broker import compiled

# Rows of `step_many`'s numbers and flags.
REWARD, POSITION, PNL, EQUITY, EXECUTED = range(5)
TERMINATED, TRUNCATED, STEPPED = range(3)


@compiled
def lots_of(terms: Any, action: float) -> float:
    if terms.continuous:
        return float(np.rint(min(max(action, -1.0), 1.0) * terms.max_lots))
    return float(action - terms.max_lots)


@compiled
def _action(terms: Any, lots: float) -> float:
    return float(lots / terms.max_lots if terms.continuous else lots + terms.max_lots)


@compiled
def _is_valid(terms: Any, action: float) -> bool:
    return bool(
        action == action if terms.continuous else 0 <= action <= 2 * terms.max_lots and action == np.floor(action)
    )


@compiled
def _executed(terms: Any, account: Any, action: float) -> float:
    """The action as it was given, unless the broker overruled it."""
    return float(action if account.executed == lots_of(terms, action) else _action(terms, account.executed))


@compiled
def _forced(terms: Any, bar: Any, account: Any) -> float:
    """The lots that must be kept during the daily break, or NaN outside it."""
    return float(np.nan if bar.takes_orders else 0.0 if terms.orders else account.position / terms.lot)


@compiled
def fill_forced(terms: Any, tape: Any, accounts: Any, forced: Any) -> None:
    for row, account in enumerate(accounts):
        forced[row] = _forced(terms[0], tape[account.bar], account)


@compiled
def fill_masks(forced: Any, max_lots: int, masks: Any) -> None:
    for place in range(masks.size):
        masks.flat[place] = True
    for row, lots in enumerate(forced):
        if lots == lots:
            masks[row] = False
            masks[row, int(lots) + max_lots] = True


@compiled
def fill_ranges(forced: Any, max_lots: int, ranges: Any) -> None:
    for row, lots in enumerate(forced):
        ranges[row, 0, 0], ranges[row, 1, 0] = (lots / max_lots, lots / max_lots) if lots == lots else (-1.0, 1.0)


@compiled
def _account_features(terms: Any, bar: Any, account: Any) -> tuple[float, float]:
    position = account.position / (terms.lot * terms.max_lots)
    if not terms.has_stops or position == 0:
        return np.arcsinh(position) if terms.orders else position, 0.0
    open_profit = bar.close - account.entry if position > 0 else account.entry - bar.close - bar.spread
    return np.arcsinh(position) if terms.orders else position, np.arcsinh(
        open_profit / min(terms.stop_loss, terms.take_profit)
    )


@compiled
def observe(terms: Any, tape: Any, features: Any, account: Any, out: Any) -> None:
    """The last rows of features that fit, then the position and, with stops, the open profit."""
    size = len(out) - 1 - terms.has_stops
    start = (account.bar + 1) * (len(features) // len(tape)) - size
    for i in range(size):
        out[np.uint64(i)] = features[np.uint64(start + i)]
    out[size], open_profit = _account_features(terms, tape[account.bar], account)
    if terms.has_stops:
        out[size + 1] = open_profit


@compiled
def start(terms: Any, tape: Any, features: Any, accounts: Any, row: int, first: int, last: int, out: Any) -> float:
    broker.open_account(terms[0], tape[first], accounts[row], first, last)
    observe(terms[0], tape, features, accounts[row], out)
    return _forced(terms[0], tape[first], accounts[row])


@compiled
def step_one(terms: Any, tape: Any, features: Any, accounts: Any, action: float, out: Any) -> Any:
    """Returns reward, position, profit, equity, executed action, forced lots, terminated and truncated."""
    rules, account = terms[0], accounts[0]
    if account.over:
        raise RuntimeError("Call reset() before step(), and again when an episode has ended.")
    if not _is_valid(rules, action):
        raise ValueError("The action is outside the action space.")
    broker.step(rules, tape[account.bar], tape[account.bar + 1], account, lots_of(rules, action), None)
    observe(rules, tape, features, account, out)
    return (
        account.pnl / rules.reward_unit, account.position, account.pnl, account.equity,
        _executed(rules, account, action), _forced(rules, tape[account.bar], account),
        account.ruined, account.over and not account.ruined,
    )  # fmt: skip


@compiled
def step_many(
    terms: Any, tape: Any, features: Any, accounts: Any, actions: Any, out: Any, numbers: Any, flags: Any, forced: Any
) -> tuple[int, bool]:
    """Step the accounts whose episode is running, and return how many others there are and if any must hold."""
    rules, waiting, held = terms[0], 0, False
    width = len(features) // len(tape)
    for row, account in enumerate(accounts):
        if not _is_valid(rules, actions[row]):
            raise ValueError("An action is outside the action space.")
        # Accounts are on different days. Touching their next bars in one pass lets the cache misses overlap.
        ahead = min(account.bar + 1, len(tape) - 1)
        forced[row] = tape[ahead].open + tape[ahead].clear + features[ahead * width] + features[(ahead + 1) * width - 1]
    for row, account in enumerate(accounts):
        if account.over:
            waiting += 1
            continue
        broker.step(rules, tape[account.bar], tape[account.bar + 1], account, lots_of(rules, actions[row]), None)
        observe(rules, tape, features, account, out[row])
        numbers[REWARD, row], numbers[POSITION, row] = account.pnl / rules.reward_unit, account.position
        numbers[PNL, row], numbers[EQUITY, row] = account.pnl, account.equity
        numbers[EXECUTED, row] = _executed(rules, account, actions[row])
        flags[TERMINATED, row], flags[TRUNCATED, row] = account.ruined, account.over and not account.ruined
        flags[STEPPED, row], forced[row] = True, _forced(rules, tape[account.bar], account)
        held |= forced[row] == forced[row]
    return waiting, held


@compiled
def replay(
    terms: Any, tape: Any, accounts: Any, episodes: Any, until: int, actions: Any, pnl: Any, position: Any, ledger: Any
) -> int:
    """Play `actions[t]` at each bar t of the episodes, up to bar `until`. Returns the number of ledger lines.

    With `ledger` too short for them it stops and returns -1.
    """
    rules, account = terms[0], accounts[0]
    account.nb_fills = 0
    for first, last in episodes:
        broker.open_account(rules, tape[first], account, first, last)
        while not account.over and account.bar < until:
            if account.nb_fills + 5 > len(ledger):
                return -1
            broker.step(
                rules, tape[account.bar], tape[account.bar + 1], account, lots_of(rules, actions[account.bar]), ledger
            )
            pnl[account.bar], position[account.bar] = account.pnl, account.position
    return int(account.nb_fills)


@compiled
def imagine(terms: Any, tape: Any, features: Any, plans: Any, entries: Any, accounts: Any, out: Any) -> None:
    """For each plan (opened, now, last), an account that took `entries` at bar `opened` and held it until `now`."""
    rules = terms[0]
    for row, account in enumerate(accounts):
        opened, now, last = plans[row, 0], plans[row, 1], plans[row, 2]
        broker.open_account(rules, tape[opened], account, opened, last)
        lots = entries[row]
        while account.bar < now:
            broker.step(rules, tape[account.bar], tape[account.bar + 1], account, lots, None)
            lots = 0.0 if rules.orders else account.position / rules.lot
        observe(rules, tape, features, account, out[row])


@compiled
def what_if(terms: Any, tape: Any, features: Any, accounts: Any, actions: Any, after: Any, out: Any) -> None:
    """Step a copy of each account with each action in its row, into the flat arrays `after` and `out`."""
    rules, place = terms[0], 0
    for row in range(len(accounts)):
        decided, bar = tape[accounts[row].bar], tape[accounts[row].bar + 1]
        for column in range(actions.shape[1]):
            after[place] = accounts[row]
            broker.step(rules, decided, bar, after[place], lots_of(rules, actions[row, column]), None)
            observe(rules, tape, features, after[place], out[place])
            place += 1


def bound(kernel: Any, *example: Any) -> Any:
    """`kernel` compiled for arguments like `example`, without the type lookup on each call."""
    return kernel.compile(tuple(map(numba.typeof, example)))
