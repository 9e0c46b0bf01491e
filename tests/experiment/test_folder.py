"""What a folder holds is never stale or silently damaged, and limits hold from fold to fold."""

import types

import numpy as np
import pytest
from fx_helpers import most_changes

import kerasrl_fx as fx
from kerasrl_fx.experiment import folder, jobs

MINUTES = fx.synthetic_bars(40)
BARS, DAILY = (fx.read_bars(MINUTES, timeframe=size) for size in ("1h", "1d"))
CONFIG = types.SimpleNamespace(side=1)


class Learner:
    """Stands for any code of the user's: its source stays the same while what it does changes."""

    def __init__(self):
        self.trained = 0

    def train(self, env, seed):
        self.trained += 1
        return lambda observation: 5 + sum(5 * CONFIG.side * int(np.sign(each)) for each in observation[:1])


def run(learner, out, bars=BARS, **options):
    return fx.run(bars, fx.Strategy.from_agent(learner.train, "mine"), out=out, folds=4, progress=False, **options)


def test_code_that_now_decides_otherwise_never_gets_the_old_results(tmp_path, monkeypatch):
    learner = Learner()
    before = run(learner, tmp_path).table.loc["mine", "net_pnl"]
    assert run(again := Learner(), tmp_path).table.loc["mine", "net_pnl"] == before
    assert again.trained == 1, "one fold is run again, to compare"
    monkeypatch.setattr(CONFIG, "side", -1)
    with pytest.raises(FileExistsError, match="mine no longer decides as it did"):
        run(learner, tmp_path)
    assert fx.load_results(tmp_path).table.loc["mine", "net_pnl"] == before
    (tmp_path / "results.json").unlink()  # unfinished, so there is nothing to lose
    assert (
        run(learner, tmp_path).table.loc["mine", "net_pnl"] == run(learner, None).table.loc["mine", "net_pnl"] != before
    )


def test_a_value_that_matters_only_to_an_early_fold_is_noticed(tmp_path):
    config = {"until": "2000-01-01"}

    def train(env, seed):
        is_early = env.market.dates[-1] < np.datetime64(config["until"])
        return lambda _: 0 if is_early else 10

    def profit(out):
        return fx.run(BARS, fx.Strategy.from_agent(train), out=out, folds=4).table.loc["train", "net_pnl"]

    before, config["until"] = profit(tmp_path), "2024-02-01"
    with pytest.raises(FileExistsError, match="no longer decides"):
        profit(tmp_path)
    (tmp_path / "results.json").unlink()
    assert profit(tmp_path) == profit(None) != before


def test_a_rule_that_changed_does_not_overwrite_a_finished_run(tmp_path, monkeypatch):
    rule = fx.Strategy.from_positions(lambda bars: CONFIG.side * np.sign(bars["close"].diff()), "mine")
    fx.run(BARS, rule, out=tmp_path)
    monkeypatch.setattr(CONFIG, "side", -1)
    with pytest.raises(FileExistsError, match=r"rules\.mine was deciding"):
        fx.run(BARS, rule, out=tmp_path)


def test_another_release_is_noticed(tmp_path, monkeypatch):
    options = {"steps": 8, "num_envs": 1, "hidden": [2], "folds": 1, "out": tmp_path}
    fx.run(BARS, "sarsa", **options)
    monkeypatch.setattr(folder, "__version__", "9.9")
    monkeypatch.setattr(jobs, "fold_seed", lambda *_: 1)
    with pytest.raises(FileExistsError, match="with this release"):
        fx.run(BARS, "sarsa", **options)


@pytest.mark.parametrize("bars", [BARS, DAILY], ids=["hours", "days"])
@pytest.mark.parametrize("damage", [lambda text: text.replace("5,", "4,", 1), lambda text: text[:-9], lambda _: ""])
def test_a_damaged_fold_is_trained_again(bars, damage, tmp_path):
    before = run(Learner(), tmp_path, bars).daily
    file = sorted((tmp_path / "folds").iterdir())[1]
    whole = file.read_text()
    file.write_text(damage(whole))
    assert run(Learner(), tmp_path, bars).daily.equals(before)
    assert file.read_text() == whole


@pytest.mark.parametrize("name", ["results.json", "trades.csv", "history.parquet"])
def test_damaged_results_do_not_load(name, tmp_path):
    fx.run(BARS, "flat", out=tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"5", b"6", 1))
    with pytest.raises(ValueError, match=f"{name}.* changed since it was written"):
        fx.load_results(tmp_path)


def test_overnight_folds_are_one_account():
    seen = []

    def train(env, seed):
        return lambda observation, info: seen.append((observation[-1], info["position"])) or 10

    results = fx.run(DAILY, fx.Strategy.from_agent(train), folds=5, train_days=2, swap_long_pips=-2, progress=False)
    assert seen == [(0, 0)] + [(1, 5000)] * 4
    held = 5000 * (DAILY["close"].iloc[-1] - DAILY["open"].iloc[-5] - 0.01 - 0.02 * (1 + 1 + 3 + 1))
    assert results.table.loc[["train", "buy-and-hold"], "net_pnl"].tolist() == pytest.approx([held] * 2)


@pytest.mark.parametrize("name", ["dqn+limited+stepped", "ddpg+limited"])
def test_limits_hold_across_folds_and_across_a_restart(name, tmp_path):
    options = {"steps": 64, "warmup": 32, "hidden": [4], "num_envs": 4, "max_changes": 2, "change_window": 9}
    options |= {"folds": 12, "train_days": 10, "jobs": 1, "out": tmp_path, "progress": False}
    positions = fx.run(DAILY, name, **options).history[f"position:{name}"]
    lots = positions.to_numpy()[:-1] / 1000
    assert most_changes(lots, 9, before=0) == 2
    assert "stepped" not in name or np.abs(np.diff(lots)).max() == 1
    sorted((tmp_path / "folds").iterdir())[-5].unlink()
    assert fx.run(DAILY, name, **options).history[f"position:{name}"].equals(positions)


def test_a_search_takes_tuples_as_choices_and_notices_another_space(tmp_path):
    def space(trial, strategy, slow=40):
        fast, slow = trial.suggest_categorical("both", [(2, 9), (5, slow)])
        return {"fast": fast, "slow": slow}

    fx.tune(BARS, "ma-cross", out=tmp_path, trials=8, space=space, progress=False)
    again = fx.tune(BARS, "ma-cross", out=tmp_path, trials=8, space=space, progress=False)
    assert again.trials.groupby("fast")["score"].nunique().tolist() == [1, 1]
    assert len(again.results.daily) == 16
    with pytest.raises(FileExistsError, match="space"):
        fx.tune(BARS, "ma-cross", out=tmp_path, trials=8, space=lambda *given: space(*given, 50), progress=False)
