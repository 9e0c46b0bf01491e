"""Each strategy against staying flat and against epsilon-greedy, in numbers and in one sentence."""

import dataclasses
from typing import Any

import numpy as np

from kerasrl_fx.data.description import counted
from kerasrl_fx.experiment.statistics import MIN_DAYS, Comparison, compare, resampled_days
from kerasrl_fx.experiment.strategies import BASELINES

EPSILON_GREEDY = "dqn"
_FLAT = "staying flat"


def judge(entries: dict[str, dict[str, Any]]) -> None:
    """Add `comparisons`, `has_edge` and `verdict` to each entry.

    A strategy with a failed fold gets no verdict, but still counts as tried.
    """
    nb_days = len(entries["flat"]["daily_pnl"])
    pnls = {
        name: np.array(entry["daily_pnl_by_seed"])
        for name, entry in entries.items()
        if name != "flat" and not entry.get("failed_folds")
    }
    counts = resampled_days(nb_days) if nb_days >= MIN_DAYS else None
    against = {_FLAT: compare(pnls, 0.0, len(entries) - 1, counts)}
    if EPSILON_GREEDY in pnls:
        learners = {name: pnl for name, pnl in pnls.items() if name not in (*BASELINES, EPSILON_GREEDY)}
        nb_tried = len(entries) - len(BASELINES) - 1
        against["epsilon-greedy dqn"] = compare(learners, pnls[EPSILON_GREEDY], nb_tried, counts)
    for name, entry in entries.items():
        own = {other: comparisons[name] for other, comparisons in against.items() if name in comparisons}
        entry["comparisons"] = {
            other: dataclasses.asdict(each.difference) | {"corrected_p_value": each.corrected_p_value}
            for other, each in own.items()
        }
        entry["has_edge"] = bool(own and own[_FLAT].sign > 0)
        if name == "flat":
            entry["verdict"] = "Does nothing, which is what the others must beat."
        elif failed := entry.get("failed_folds"):
            entry["verdict"] = (
                f"No verdict: {len(failed)} of {entry['folds']} folds failed, and the figures leave their days "
                f"out ({failed[0]['error']})"
            )
        else:
            entry["verdict"] = verdict(nb_days, entry["trades"] > 0, own)


def verdict(nb_days: int, traded: bool, against: dict[str, Comparison]) -> str:
    """`against` maps what a strategy was compared with, such as "staying flat", to the outcome."""
    if nb_days < MIN_DAYS:
        start = "Tested on" if traded else "Never traded in"
        return f"{start} {counted(nb_days, 'day')}: too few days to tell ({MIN_DAYS} are needed)."
    words = {1: "beats", -1: "loses to", 0: "cannot be told from"}
    clauses = [f"{words[each.sign]} {name}" for name, each in against.items()]
    if not traded:
        clauses[0] = "never traded"
    return f"Over {nb_days} days, it {', and '.join(clauses)}."
