"""Seconds for a fold of keras-rl2's own DDPG, with the `ddpg` strategy's sizes and number of updates.

python benchmarks/keras_rl2_fold.py YEAR.zip      (on TensorFlow 2.12)
"""

import json
import sys
import time
import types

import kerasrl_fx
from kerasrl_fx.market.market import Market

from rl.agents import DDPGAgent  # isort: skip
from rl.memory import SequentialMemory  # isort: skip
from rl.random import GaussianWhiteNoiseProcess  # isort: skip
from tensorflow import keras  # isort: skip


def network(inputs, activation=None):
    x = keras.backend.concatenate([keras.layers.Flatten()(each) for each in inputs])
    for units in LEARNING.hidden:
        x = keras.layers.Dense(units, "relu")(x)
    return keras.Model(inputs, keras.layers.Dense(1, activation)(x))


def fold(dates):
    start = time.perf_counter()
    state, action = keras.Input((1, MARKET.observation_size)), keras.Input((1,))
    agent = DDPGAgent(
        1, network([state], "tanh"), network([state, action]), action, SequentialMemory(50_000, window_length=1),
        LEARNING.gamma, LEARNING.batch_size, LEARNING.warmup, LEARNING.warmup,
        random_process=GaussianWhiteNoiseProcess(sigma=LEARNING.noise),
    )  # fmt: skip
    agent.compile(keras.optimizers.legacy.Adam(LEARNING.learning_rate))
    agent.fit(
        kerasrl_fx.as_gym(kerasrl_fx.FXEnv(MARKET.between(dates[0], dates[9]), continuous=True)),
        LEARNING.steps,
        verbose=0,
    )
    kerasrl_fx.backtest(agent, MARKET.between(dates[10], dates[10]))
    return round(time.perf_counter() - start, 1)


MARKET, LEARNING = Market(sys.argv[1]), types.SimpleNamespace(**kerasrl_fx.Strategy("ddpg").defaults)
print(json.dumps([fold(MARKET.dates[first:]) for first in (100, 101)]))
