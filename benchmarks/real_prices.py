"""USD/JPY at 5 minutes and 0.3 pips from 2018, with and without the custom policies, and the README's picture of it.

python benchmarks/real_prices.py FOLDER [PICTURE.png]
"""

import sys
from pathlib import Path

import kerasrl_fx

STRATEGIES = [
    *("dqn", "dqn+thresholded", "dqn+limited", "dqn+forecast", "dqn+forecast+limited", "ddpg+forecast"),
    *("planner", "planner+limited"),
]
DRAWN = {"dqn": "0.45", "dqn+limited": "C1", "dqn+forecast": "C0", "planner": "C2"}

files = sorted(Path(sys.argv[1]).glob("minutes/*USDJPY*"))
results = kerasrl_fx.run(files, STRATEGIES, timeframe="5min", spread_pips=0.3, from_day="2018-01-03", test_days=130)
print(results)
if sys.argv[2:]:
    import matplotlib.pyplot as plt

    _, axes = plt.subplots(figsize=(8, 3.3), layout="constrained")
    for name, colour in DRAWN.items():
        profit = results.daily[name].cumsum() / 1000
        axes.plot(profit, color=colour, label=f"{name}, Sharpe {results.table.loc[name, 'sharpe']:.1f}")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(title="USD/JPY on unseen days, after a spread of 0.3 pips", ylabel="thousand yen on 5,000 dollars")
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(sys.argv[2], dpi=110)
