import kerasrl_fx
from kerasrl_fx import FaintEdge

EDGES = [FaintEdge(sharpe=8, minutes=60), FaintEdge("reversion", 8, span=6), FaintEdge("feature", 8, span=20)]


def test_they_take_nearly_all_of_a_strong_edge():
    names = ["dqn+forecast", "ddpg+forecast"]
    results = kerasrl_fx.run(strategies=names, train_days=10, test_days=10, folds=1, progress=False)
    assert results.table.loc[names, "share_of_optimum"].between(0.85, 1.1).all()
