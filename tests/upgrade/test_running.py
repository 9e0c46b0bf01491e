"""Scripts in the styles of 2017 to 2022 train, save, load and test once they are upgraded."""

import runpy

import gym
import numpy as np
import pytest

from kerasrl_fx.upgrade import upgrade

CORRIDOR = """
import gym
import numpy as np
from gym.envs.classic_control import rendering
from gym.utils import seeding

class Corridor(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Discrete(2)
        self._seed()
    def _seed(self, seed=None):
        self.np_random, seed = seeding.np_random(seed)
    def _reset(self):
        self.place = self.np_random.randint(3)
        return self.place
    def _step(self, action):
        return np.int(self.place), np.float(action), False, {}
    def _render(self, mode="human", close=False):
        rendering.Viewer(9, 9)

gym.envs.register("Corridor-v0", entry_point=Corridor, timestep_limit=4)
"""
DQN = """
import gym, corridor
import tensorflow as tf
import keras.backend as K
from gym import wrappers
from keras.callbacks import TensorBoard
from keras.layers import CuDNNLSTM
from keras.layers.core import Dense, Lambda
from keras.layers.embeddings import Embedding
from keras.models import Sequential, load_model, model_from_json
from keras.optimizers.legacy import RMSprop
from rl.agents.dqn import DQNAgent
from rl.memory import SequentialMemory

tf.compat.v1.disable_eager_execution()
K.set_session(tf.Session(config=tf.ConfigProto()))
gym.undo_logger_setup()
env = wrappers.Monitor(gym.make("Corridor-v0"), "videos", force=True)
env.seed(1)
model = Sequential([Embedding(3, 2, input_length=2), CuDNNLSTM(2), Dense(2, init="uniform")])
model.add(Lambda(lambda q: q - K.mean(q, axis=1, keepdims=True)))
text = model.to_json()
twin = model_from_json(text)
dqn = DQNAgent(model, nb_actions=2, memory=SequentialMemory(99, window_length=2), nb_steps_warmup=8, batch_size=4)
dqn.compile(RMSprop(lr=0.05, decay=1e-3), metrics=["mae"])
dqn.fit(env, nb_steps=80, verbose=0, callbacks=[TensorBoard("logs", write_grads=True)])
dqn.save_weights("dqn.h5f", overwrite=True)
twin_model = twin
twin_model.load_weights("dqn.h5f")
scores = dqn.test(env, nb_episodes=2, visualize=True, verbose=0).history["episode_reward"]
"""
DDPG = """
import gym
import tensorflow as tf
from keras.layers import Conv1D, Dense, Flatten, Input, merge
from keras.models import Model
from keras.optimizers import adam
from rl.agents import DDPGAgent
from rl.memory import SequentialMemory

class Column(gym.ObservationWrapper):
    def _observation(self, observation):
        return observation[:, None]

env = Column(gym.make("Pendulum-v0"))
env.seed(1)
state, action = Input(shape=(2, 3, 1)), Input(shape=env.action_space.shape[0])
seen = Flatten()(Conv1D(2, 2)(state))
actor = Model(input=state, output=tf.tanh(Dense(1)(seen)) * 2)
critic = Model(input=[action, state], output=Dense(1)(merge([action, seen], mode="concat")))
agent = DDPGAgent(1, actor, critic, action, SequentialMemory(99, window_length=2), batch_size=4,
                  nb_steps_warmup_actor=8, nb_steps_warmup_critic=8)
agent.compile(adam(lr=1e-3, decay=1e-3))
agent.fit(env, nb_steps=20, verbose=0)
agent.training, observation, done, steps = False, env.reset(), False, 0
while not done:
    observation, reward, done, _ = env.step(agent.forward(observation))
    steps += 1
"""


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    def run(**files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(text)
        assert not upgrade([tmp_path], write=True).failed
        return runpy.run_path("main.py")

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield run
    gym.envs.registry.pop("Corridor-v0", None)


def test_dqn_on_a_registered_environment_of_2017(upgraded):
    with pytest.warns(UserWarning, match="Nothing is drawn: gym's rendering module is gone"):
        script = upgraded(main=DQN, corridor=CORRIDOR)
    assert script["scores"] == [4, 4]
    assert script["env"].get_total_steps() == 88
    assert np.array_equal(script["twin"](np.ones((1, 2))), script["model"](np.ones((1, 2))))
    optimizer = script["dqn"].optimizer
    assert float(optimizer.learning_rate) == pytest.approx(0.05 / (1 + 1e-3 * int(optimizer.iterations)))


def test_ddpg_on_keras_1_with_a_wrapper_and_a_loop_of_its_own(upgraded):
    script = upgraded(main=DDPG)
    assert (script["steps"], script["observation"].shape) == (200, (3, 1))
    assert int(script["agent"].optimizer.iterations) > 0
