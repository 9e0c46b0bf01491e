import numpy as np
import pytest

from kerasrl_fx import Edge, FXEnv, synthetic_bars
from kerasrl_fx.data.features import HISTORY
from kerasrl_fx.data.synthetic import Dip, FaintEdge, faint_bars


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


@pytest.mark.parametrize(
    "edge",
    [
        FaintEdge(kind, 10, span=10)
        for kind in ("time_of_day", "weekday", "month_turn", "trend", "reversion", "feature")
    ],
    ids=lambda edge: edge.kind,
)
def test_a_faint_edge_has_its_sharpe_and_its_drift_is_the_truth(edge):
    bars = faint_bars(2600, [edge], timeframe="30min")
    moves = (bars["close"] - bars["open"]).shift(-1).fillna(0)
    rhythm = moves.abs().groupby(np.arange(len(bars)) % 48).transform("mean")
    scale = rhythm * (moves.abs() / rhythm).rolling(48, min_periods=1, center=True).mean()
    drift, scaled = bars["drift"] / scale, moves / scale
    assert drift @ scaled / (drift @ drift) == pytest.approx(1, abs=0.15)
    assert (drift * scaled).mean() / (drift * scaled).std() * (260 * 48) ** 0.5 == pytest.approx(10, rel=0.2)
    assert moves.kurt() > 5


def test_a_dip_follows_its_clock_through_summer_time():
    clean, dipped = (faint_bars(150, dips=dips)["open"] for dips in ([], [Dip(2, "12:55", zone="Europe/London")]))
    depth = (clean - dipped)[(clean - dipped).abs() > 1e-9]
    assert depth.to_numpy() == pytest.approx([0.02] * 150, abs=1.1e-3)
    assert set(depth.index.tz_convert("Europe/London").strftime("%H:%M")) == {"12:55"}
