"""Seconds and peak memory of the commands and the Python calls, on a day, a year and ten years of bars.

python benchmarks/entry_points.py commands|calls|networks|baskets|rules
python benchmarks/entry_points.py default [FILE...]
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import kerasrl_fx

CLI = [sys.executable, "-m", "kerasrl_fx"]
SIZES = {"day": 1, "year": 260, "ten years": 2600}


def process(*command, **options):
    """Seconds, and the peak of the resident memory of all its processes together, in GB."""
    start, peak = time.perf_counter(), 0
    running = psutil.Popen(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    while running.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (running, *running.children(recursive=True))))
        time.sleep(0.01 if time.perf_counter() - start < 2 else 0.2)
    if running.returncode:
        raise RuntimeError(f"{command} failed")
    return [round(time.perf_counter() - start, 2), round(peak / 1e9, 2)]


def seconds(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return round(time.perf_counter() - start, 3)


def write(folder, days):
    bars, path = kerasrl_fx.synthetic_bars(days), Path(folder, f"USDJPY-{days}.csv")
    stamps = bars.index.tz_localize(None).to_numpy().astype("M8[m]").astype(str)
    bars.set_axis(np.char.add(stamps, "Z")).rename_axis("time").to_csv(path)
    return path


def commands(folder):
    files = {name: write(folder, days) for name, days in SIZES.items()}
    ready = "import sys, kerasrl_fx; kerasrl_fx.FXEnv(sys.argv[1]).reset()"
    rows = {"import": process(sys.executable, "-c", "import kerasrl_fx"), "--help": process(*CLI, "--help")}
    for name, file in files.items():
        rows[f"inspect, {name}"] = process(*CLI, "inspect", file)
        rows[f"file to FXEnv, {name}"] = process(sys.executable, "-c", ready, file)
        rows[f"backtest ma-cross, {name}"] = process(*CLI, "backtest", "ma-cross", file)
        if name != "day":
            agent, fives = Path(folder, f"{name}.agent"), [file, "--timeframe", "5min"]
            rows[f"run ma-cross, {name}"] = process(*CLI, "run", file, "--strategy", "ma-cross", cwd=folder)
            rows[f"run planner, 5min, {name}"] = process(*CLI, "run", *fives, "--strategy", "planner", cwd=folder)
            rows[f"train, 5min, {name}"] = process(*CLI, "train", *fives, "--to", "2024-06-28", "--out", agent)
            rows[f"backtest, 5min, {name}"] = process(*CLI, "backtest", agent, *fives, "--from", "2024-07-01")
    return rows


def calls(folder):
    rows, agent = {}, kerasrl_fx.train(strategy="dqn+counterfactual+limited", market_seed=1, train_days=10)
    for name, days in SIZES.items():
        bars, file = kerasrl_fx.synthetic_bars(days), write(folder, days)
        functions = {
            "read_bars": (kerasrl_fx.read_bars, file),
            "FXEnv": (kerasrl_fx.FXEnv, bars),
            "backtest(function)": (kerasrl_fx.backtest, lambda observation: 10 if observation[3] > 0 else 0, bars),
            "Forecast.fit": (kerasrl_fx.Forecast.fit, bars),
            "backtest(agent)": (kerasrl_fx.backtest, agent, bars),
        }
        rows[name] = {label: min(seconds(*call) for _ in range(2)) for label, call in functions.items()}
    trader, feed = kerasrl_fx.Trader(agent, bars.iloc[:1440]), [row for _, row in bars.iloc[1440:4440].iterrows()]
    seconds(lambda: [trader.step(bar) for bar in feed[:200]])
    rows["Trader, ms a bar"] = round(seconds(lambda: [trader.step(bar) for bar in feed[200:]]) / 2.8, 3)
    rows["save"], rows["load"] = (
        seconds(agent.save, Path(folder, "agent")),
        seconds(kerasrl_fx.load, Path(folder, "agent")),
    )
    return rows


def networks(folder):
    """DQN steps a second on 32 FX environments, and the seconds that compiling takes."""
    import keras

    from kerasrl_fx.agents import DQNAgent

    from rl.memory import SequentialMemory  # isort: skip

    dense, flatten = (lambda units: keras.layers.Dense(units, "relu")), keras.layers.Flatten
    models = {
        "16": (1, [flatten(), dense(16)], 32_000),
        "64x64": (1, [flatten(), dense(64), dense(64)], 32_000),
        "512x512": (1, [flatten(), dense(512), dense(512)], 3200),
        "LSTM 32, window 16": (16, [keras.layers.LSTM(32)], 3200),
        "64x64, window 256": (256, [flatten(), dense(64), dense(64)], 3200),
    }
    rows, env = {}, kerasrl_fx.FXVectorEnv(num_envs=32)
    for name, (window, layers, steps) in models.items():
        model = keras.Sequential([keras.Input((window, 18)), *layers, keras.layers.Dense(11)])
        agent = DQNAgent(model, nb_actions=11, memory=SequentialMemory(50_000, window_length=window), nb_steps_warmup=0)
        agent.compile("adam")
        compiling = seconds(agent.fit, env, 64, verbose=0)
        rows[name] = [round(steps / seconds(agent.fit, env, steps, verbose=0)), compiling]
    return rows


def default(folder, *files):
    return {"default run": process(*CLI, "run", *files, "--out", folder)}


def baskets(folder):
    """A rule on five years of hourly bars for each pair."""
    code = """
import sys, kerasrl_fx as fx
codes = "EUR GBP AUD NZD CAD CHF SGD HKD CNH SEK NOK DKK PLN CZK HUF ILS THB ZAR MXN JPY".split()[: int(sys.argv[1])]
bars = {"USD" + code: fx.faint_bars(1300, timeframe="1h", seed=seed) for seed, code in enumerate(codes)}
fx.run(bars, "ma-cross", currency="USD", pip_size=dict.fromkeys(bars, 0.01), spread_pips=1, out=sys.argv[2])
"""
    return {pairs: process(sys.executable, "-c", code, pairs, Path(folder, str(pairs))) for pairs in (2, 5, 10, 20)}


def rules(folder):
    """The same moving-average cross on a year of minutes, here and in backtesting.py."""
    from backtesting import Backtest, Strategy
    from backtesting.lib import crossover

    class Cross(Strategy):
        def init(self):
            self.fast, self.slow = (self.I(lambda n=n: self.data.Close.s.rolling(n).mean()) for n in (50, 200))

        def next(self):
            if crossover(self.fast, self.slow):
                self.buy(size=5000)
            elif crossover(self.slow, self.fast):
                self.sell(size=5000)

    bars = kerasrl_fx.synthetic_bars(260)
    theirs = Backtest(bars.rename(columns=str.title), Cross, cash=10**8, exclusive_orders=True, finalize_trades=True)
    ours = min(seconds(lambda: kerasrl_fx.backtest("ma-cross", bars, overnight=True).verdict) for _ in range(2))
    return {"kerasrl_fx": ours, "backtesting.py": seconds(theirs.run)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sections = {each.__name__: each for each in (commands, calls, networks, default, baskets, rules)}
        print(json.dumps(sections[sys.argv[1]](scratch, *sys.argv[2:])))
