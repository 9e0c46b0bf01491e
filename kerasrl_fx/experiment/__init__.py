"""Where agents meet the market: strategies, walk-forward runs, statistics and the report."""
