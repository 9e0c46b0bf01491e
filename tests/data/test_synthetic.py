import numpy as np
import pytest

from kerasrl_fx import Edge, FXEnv, synthetic_bars
from kerasrl_fx.data.features import HISTORY


def test_the_default_market_is_like_usd_jpy():
    bars = synthetic_bars(200)
    moves = np.log(bars["close"] / bars["open"]) * 1e4
    assert 0.9 < moves.std() < 2.2
    assert abs(moves.autocorr()) < 0.015
    assert 0.2 < moves.abs().autocorr() < 0.4
    assert 0.08 < moves.abs().autocorr(60) < 0.22
    assert moves.kurt() > 5
    assert synthetic_bars(2).equals(synthetic_bars(2))
    assert not synthetic_bars(2).equals(synthetic_bars(2, seed=1))


@pytest.mark.parametrize("edge", [Edge("trend", 0.2, 10), Edge("reversion", 0.3, 30), Edge("time_of_day", 0.15)])
def test_a_planted_drift_has_its_strength_and_predicts_the_next_move(edge):
    bars = synthetic_bars(200, edge=edge)
    drift, moves = edge.drift(bars)[:-1], (bars["close"] - bars["open"]).to_numpy()[1:] / 0.015
    assert drift.std() == pytest.approx(edge.strength, rel=0.04)
    assert np.polyfit(drift, moves, 1)[0] == pytest.approx(1, abs=0.04)


def test_default_features_have_unit_scale_and_a_finite_memory():
    bars = synthetic_bars(40)
    table = FXEnv(bars).market.table
    assert table[:, :8].std(axis=0) == pytest.approx(1.05, abs=0.15)
    assert np.array_equal(FXEnv(bars.iloc[-HISTORY:]).market.table[-1], table[-1])
