"""One strategy for keeps: `train` it, `backtest` it, and run it on live bars with `Trader`."""
