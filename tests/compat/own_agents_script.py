"""Run on Keras 2: our policies inside keras-rl2's own agents. Leaves their weights in the given folder."""

import json
import sys
from pathlib import Path

import numpy as np

import kerasrl_fx
from kerasrl_fx.policies import ActionChangeLimitedPolicy, ActionStepLimitedPolicy, EpsGreedyCustomQPolicy, attach

from rl.agents import DDPGAgent, DQNAgent, SARSAAgent  # isort: skip
from rl.callbacks import Callback  # isort: skip
from rl.memory import SequentialMemory  # isort: skip
from rl.policy import LinearAnnealedPolicy, Policy  # isort: skip
from rl.random import GaussianWhiteNoiseProcess  # isort: skip
from tensorflow import keras  # isort: skip

sys.path.insert(0, sys.argv[2])
sys.path.insert(0, f"{sys.argv[2]}/compat")
import overrides
from fx_helpers import LONG, make_bars, most_changes

layers, folder = keras.layers, sys.argv[1]
bars = kerasrl_fx.synthetic_bars(3).iloc[::30]
np.random.seed(0)


class Actions(Callback):
    def on_train_begin(self, logs):
        self.episodes = []

    def on_episode_begin(self, episode, logs):
        self.episodes.append([])

    def on_action_begin(self, action, logs):
        self.episodes[-1].append(float(np.ravel(action)[0]))


def dense(outputs, activation=None):
    return keras.Sequential(
        [layers.Flatten(input_shape=(1, 18)), layers.Dense(8, "tanh"), layers.Dense(outputs, activation)]
    )


def limits(inner, flat, step):
    return ActionChangeLimitedPolicy(ActionStepLimitedPolicy(inner, step), 2, 8, flat)


def check(agent, flat, step):
    agent.compile(keras.optimizers.Adam(1e-3), metrics=["mae"])
    env, seen = kerasrl_fx.as_gym(kerasrl_fx.FXEnv(bars, continuous=flat == 0, seed=0)), Actions()
    agent.fit(env, 120, callbacks=[seen], verbose=1, log_interval=50)
    trained = seen.episodes
    assert type(agent).__module__.startswith("rl.")
    assert np.asarray(agent.step).dtype == np.int64
    assert len(set(trained[0])) > 2
    if hasattr(agent, "memory"):
        assert np.ravel(agent.memory.actions)[: len(trained[0])].tolist() == trained[0]
    agent.test(env, 2, callbacks=[seen], verbose=0)
    for actions in trained + seen.episodes:
        assert most_changes(actions, 8, flat) <= 2
        assert np.abs(np.diff(actions, prepend=flat)).max() <= step + 1e-6
    statement = kerasrl_fx.backtest(agent, bars)
    assert abs(statement.ledger["realised"].sum() - statement.metrics["net_pnl"]) < 1e-6


def memory(window=1):
    return SequentialMemory(500, window_length=window)


annealed = LinearAnnealedPolicy(limits(EpsGreedyCustomQPolicy(q_th=-99), 5, 2), "eps", 1, 0.5, 0, 100)
dqn = DQNAgent(
    dense(11),
    annealed,
    enable_dueling_network=True,
    nb_actions=11,
    memory=memory(),
    nb_steps_warmup=40,
    target_model_update=0.1,
)
check(dqn, 5, 2)
dqn.reset_states()
for training in (True, False):
    dqn.training = training
    actions = [dqn.forward(np.ones(18)) for _ in range(140)]
    assert (len(set(actions[100:])) > 1) == dqn.training
check(SARSAAgent(dense(11), 11, limits(EpsGreedyCustomQPolicy(0.9, -99), 5, 2)), 5, 2)

state, action = keras.Input((1, 18)), keras.Input((1,))
critic = keras.Model([action, state], layers.Dense(1)(layers.Concatenate()([action, layers.Flatten()(state)])))
ddpg = DDPGAgent(
    1, dense(1, "tanh"), critic, action, memory(), 0.9, 8, 20, 20, random_process=GaussianWhiteNoiseProcess()
)
check(attach(limits(None, 0.0, 0.3), ddpg), 0.0, 0.3)


class Bull(Policy):
    def select_action(self, q_values):
        return LONG


# The stop fires on the second step. Re-entering must wait for the limit.
recurrent = keras.Sequential([layers.LSTM(3, input_shape=(2, 19)), layers.BatchNormalization(), layers.Dense(11)])
stopped, seen = (
    DQNAgent(
        recurrent,
        ActionChangeLimitedPolicy(Bull(), 1, 4, 5),
        nb_actions=11,
        memory=memory(2),
        nb_steps_warmup=8,
        batch_size=2,
    ),
    Actions(),
)
stopped.compile("adam")
stopped.fit(
    kerasrl_fx.as_gym(kerasrl_fx.FXEnv(make_bars([150, 150, 149, 149, 149, 149, 149]), stop_loss_pips=50)),
    12,
    callbacks=[seen],
    verbose=0,
)
assert seen.episodes == [[10, 10, 5, 5, 10, 10]] * 2

for name, agent in (("dqn", dqn), ("ddpg", ddpg), ("lstm", stopped)):
    agent.save_weights(f"{folder}/{name}.h5"), agent.save_weights(f"{folder}/{name}.h5f")
    model = getattr(agent, "actor", None) or agent.model
    np.save(f"{folder}/{name}.npy", model.predict(np.ones((1, *model.input_shape[1:]))))

Path(folder, "overrides.json").write_text(json.dumps(overrides.observe()))
contrary = overrides.build(overrides.SecondThoughts, DQNAgent, policy=ActionChangeLimitedPolicy(None, 1, 3, 0))
contrary.fit(overrides.Steps(contrary.log), 4, verbose=0)
assert contrary.log[1:] == list(contrary.memory.actions)[:4] == [1, 1, 1, 0]

try:
    import kerasrl_fx.agents
except ImportError as error:
    print(error)
