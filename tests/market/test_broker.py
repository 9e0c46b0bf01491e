"""The cases with a known answer."""

import numpy as np
import pandas as pd
import pytest
from fx_helpers import FLAT, LONG, SHORT, make_bars, play

from kerasrl_fx import FXEnv, backtest, synthetic_bars


def ledger_of(rows, actions, **rules):
    env = FXEnv(make_bars(rows), **rules)
    play(env, actions)
    return env.ledger


@pytest.mark.parametrize("side", [LONG, SHORT])
def test_a_round_trip_costs_the_spread(side):
    steps = play(FXEnv(make_bars([150] * 4), spread_pips=0.3, lot_size=2000), [side, FLAT, FLAT])
    assert [step[4]["pnl"] for step in steps] == pytest.approx([-30, 0, 0])
    assert steps[0][1] == pytest.approx(-0.3)


def test_an_order_fills_at_the_next_open():
    steps = play(FXEnv(make_bars([150, (151, 152, 151, 152), 152]), spread_pips=0), [LONG, LONG])
    assert steps[0][4]["pnl"] == pytest.approx(5000)


def test_an_open_loss_shows_as_it_happens():
    env = FXEnv(make_bars([150, 150, 145, 135, 135]), spread_pips=0)
    steps = play(env, [LONG] * 3)
    assert [step[1] for step in steps] == pytest.approx([0, -500, -1000])
    assert steps[-1][4]["equity"] == pytest.approx(750_000 - 75_000)
    assert (env.statement().metrics["realised_pnl"], env.statement().metrics["net_pnl"]) == (0, pytest.approx(-75_000))


def test_every_cost_on_paper():
    ledger = ledger_of([150] * 3, [LONG, FLAT], spread_pips=0.4, commission_pips=0.2, slippage_pips=0.1)
    assert ledger["price"].tolist() == pytest.approx([150.005, 149.999])
    assert ledger[["spread", "commission", "slippage"]].to_numpy() == pytest.approx(np.array([[10, 10, 5]] * 2))
    assert ledger["realised"].sum() == pytest.approx(-50)


def test_the_files_spread_applies_and_a_zero_is_unknown():
    env = FXEnv(make_bars([150] * 4, spread=[0.5e-2, 0.3e-2, 0, 0]))
    play(env, [LONG, SHORT, SHORT])
    assert env.ledger["price"].tolist() == pytest.approx([150.003, 150, 150.014])


def test_realised_profit_is_first_in_first_out():
    ledger = ledger_of([100, 100, 110, 120, 120], [6, 7, 6], spread_pips=0)
    assert ledger["realised"].tolist() == [0, 0, 20_000]


def test_a_gap_through_the_stop_fills_at_the_open():
    stop = ledger_of([150, 150, 148, 148], [LONG, LONG], spread_pips=0, stop_loss_pips=50).iloc[-1]
    assert stop[["reason", "price", "requested_price", "position"]].tolist() == ["stop_loss", 148, 149.5, 0]


@pytest.mark.parametrize(("high", "fires"), [(150.098, True), (150.096, False)])
def test_a_shorts_stop_triggers_on_the_ask(high, fires):
    ledger = ledger_of([150, 150, (150, high, 150, 150), 150], [SHORT, SHORT], spread_pips=0.3, stop_loss_pips=10)
    assert ledger["price"].tolist() == pytest.approx([150, 150.1][: 1 + fires])


@pytest.mark.parametrize(("low", "reason", "price"), [(149, "stop_loss", 149.9), (150, "take_profit", 150.2)])
def test_the_stop_comes_before_the_target(low, reason, price):
    ledger = ledger_of(
        [150, 150, (150, 151, low, 150), 150], [LONG, LONG], spread_pips=0, stop_loss_pips=10, take_profit_pips=20
    )
    assert ledger.iloc[-1][["reason", "price"]].tolist() == [reason, pytest.approx(price)]


@pytest.mark.parametrize(("start", "hour"), [("2024-01-08 12:00", 22), ("2024-07-08 12:00", 21)])
@pytest.mark.parametrize(("side", "rate"), [(LONG, 1.5), (SHORT, -2)])
def test_a_week_held_is_seven_days_of_swap(start, hour, side, rate):
    bars = make_bars([150] * 169, start, "1h")
    ledger = backtest(lambda _: side, bars, episode_days="all", swap_long_pips=1.5, swap_short_pips=-2).ledger
    swaps = ledger[ledger["reason"] == "swap"]
    assert swaps["swap"].tolist() == pytest.approx([days * rate * 50 for days in (1, 1, 3, 1, 1)])
    assert swaps["time"].dt.hour.tolist() == [hour] * 5


def test_a_low_that_breaches_margin_closes_out():
    # Equity is 30,000 + 5,000 (p - 150), and half the margin is 100 p: they meet at 720,000 / 4,900.
    rules = {"spread_pips": 0, "capital": 30_000}
    out = ledger_of([150, 150, (150, 150, 146.9, 150), 150], [LONG, LONG], **rules).iloc[-1]
    assert out[["reason", "price"]].tolist() == ["margin", pytest.approx(720_000 / 4900)]
    assert len(ledger_of([150, 150, (150, 150, 147, 150), 150], [LONG, LONG], **rules)) == 1


def test_leverage_caps_an_order_after_a_loss():
    # 30,000 less 10,000 lost carries 500,000 yen, which is three lots at 140.
    env = FXEnv(make_bars([150, 150, 140, 140, 140]), spread_pips=0, capital=30_000)
    info = play(env, [FLAT + 1, FLAT + 1, LONG])[-1][4]
    assert (info["position"], info["executed_action"], info["overruled"]) == (3000, FLAT + 3, True)


def test_a_gap_that_wipes_out_the_account_terminates():
    _, reward, terminated, truncated, info = play(
        FXEnv(make_bars([150, 150, 140, 140]), spread_pips=0, capital=30_000), [LONG] * 3
    )[-1]
    assert (reward, terminated, truncated, info["equity"], info["position"]) == (
        pytest.approx(-1000),
        True,
        False,
        -20_000,
        0,
    )


@pytest.mark.parametrize("timeframe", ["1min", "15min", "1h"])
@pytest.mark.parametrize("episode_days", [1, 3])
def test_nobody_collects_the_rollover_dip(timeframe, episode_days):
    bars = make_bars([150] * (3 * 1440 // (pd.Timedelta(timeframe).seconds // 60)), "2024-01-08 22:00", timeframe)

    def dip(times):
        return 0.06 * ((times.hour == 22) | ((times.hour == 21) & (times.minute > 50)))

    bars["open"] -= dip(bars.index)
    bars["close"] -= dip(bars.index + pd.Timedelta(timeframe))
    bars["low"] = bars[["open", "close"]].min(axis=1)
    rng = np.random.default_rng(0)
    statement = backtest(lambda _: rng.integers(11), bars, spread_pips=0, episode_days=episode_days, take_profit_pips=3)
    assert set(statement.ledger["price"]) == {150}


def test_an_episode_is_a_trading_day_between_breaks():
    env = FXEnv(synthetic_bars(2))
    steps = play(env, [LONG] * 2000, day="2024-01-08")
    local = env.ledger["time"].dt.tz_convert("America/New_York").dt.strftime("%a %H:%M")
    assert local.tolist() == ["Sun 18:15", "Mon 16:50"]
    assert env.ledger["reason"].tolist() == ["order", "episode_end"]
    assert steps[-1][2:4] == (False, True)


def test_a_longer_episode_holds_through_the_break():
    env = FXEnv(make_bars([150] * 100, "2024-01-09 21:47"), episode_days=2)
    steps = play(env, [LONG, LONG, SHORT])
    assert steps[1][4]["action_mask"].tolist() == env.action_masks().tolist() == [False] * 10 + [True]
    assert (steps[2][4]["position"], steps[2][4]["executed_action"]) == (5000, LONG)


def test_order_sizes_add_up_and_may_stay_open():
    env = FXEnv(make_bars([150] * 4), action_mode="order", close_at_end=False)
    assert [step[4]["position"] for step in play(env, [LONG, LONG, FLAT - 1])] == [5000, 10_000, 9000]


def test_daily_bars_are_one_episode_and_other_pairs_have_their_own_pip():
    statement = backtest(lambda _: LONG, make_bars([1.1, 1.1, 1.2, 1.3], "2024-01-08", "1D"), pair="EUR/USD")
    assert statement.metrics["net_pnl"] == pytest.approx(5000 * (0.2 - 0.00014))
    assert statement.daily.index.day.tolist() == [9, 10, 11]


def test_metrics_on_paper():
    actions = iter([LONG, FLAT, SHORT, FLAT])
    metrics = backtest(lambda _: next(actions), make_bars([150, 150, 150.1, 150.1, 150.13]), spread_pips=1).metrics
    expected = {
        "net_pnl": 450 - 200,
        "costs": 100,
        "trades": 4,
        "max_drawdown": 200,
        "turnover": 4,
        "hit_rate": 0.5,
        "break_even_spread_pips": 3.5,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert metrics["sharpe"] is None
