import functools

import numpy as np
import pytest
from scipy import stats

from kerasrl_fx.data import clock
from kerasrl_fx.experiment import statistics, verdicts
from kerasrl_fx.market.statement import sharpe

counts = functools.cache(lambda days: statistics.resampled_days(days, 400))


def claims(days, seeds, mean=0.0, memory=0.0, runs=600):
    """The share of simulated runs of 8 strategies in which any is said to beat staying flat."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(runs):
        market = rng.standard_t(4, (8, 1, days))
        pnl = market + memory * np.roll(market, 1, axis=2) + rng.normal(0, 0.5, (8, seeds, days))
        pnl[0] += mean
        found += any(each.sign > 0 for each in statistics.compare(dict(enumerate(pnl)), 0.0, 8, counts(days)).values())
    return found / runs


@pytest.mark.parametrize(("days", "seeds", "memory"), [(20, 1, 0), (60, 5, 0), (250, 3, 0.3)])
def test_no_edge_is_claimed_in_at_most_5_percent_of_runs(days, seeds, memory):
    assert claims(days, seeds, memory=memory) <= 0.05


def test_a_planted_edge_is_found():
    assert claims(250, 3, mean=0.45, runs=100) > 0.9


def test_the_interval_is_never_narrower_than_students():
    pnl = np.random.default_rng(0).normal(1, 3, (1, 40))
    ours, theirs = statistics.estimate(pnl, counts(40)), stats.ttest_1samp(pnl[0], 0)
    low, high = theirs.confidence_interval()
    assert 1 - 1e-9 <= (ours.high - ours.low) / (high - low) < 1.3
    assert ours.p_value >= theirs.pvalue - 1e-12


def test_seeds_that_disagree_widen_the_interval():
    pnl = np.random.default_rng(0).normal(0, 0.1, (3, 40)) + np.array([[9], [-2], [-2]])
    assert statistics.estimate(pnl, counts(40)).low < 0


def test_holm_on_paper():
    assert statistics.holm({"a": 0.03, "b": 0.01, "c": 0.04}, 4) == pytest.approx({"b": 0.04, "a": 0.09, "c": 0.09})


def test_sharpe():
    assert sharpe(np.array([0.0, 2, 4])) == pytest.approx(np.sqrt(260))
    assert sharpe(np.array([0.0, 2, 4]), clock.WEEK) == pytest.approx(np.sqrt(52))
    assert sharpe(np.zeros(9)) is None


def test_too_few_days_claim_nothing():
    comparison = statistics.compare({"lucky": np.array([[9.0, 10, 11]])}, 0.0, 1, None)["lucky"]
    assert comparison.sign == 0
    assert "too few days to tell" in verdicts.verdict(3, True, {"staying flat": comparison})
