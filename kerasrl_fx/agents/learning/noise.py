"""keras-rl's random processes for n environments at once, each with noise of its own."""

import math

import numpy as np
from rl.random import GaussianWhiteNoiseProcess, OrnsteinUhlenbeckProcess, RandomProcess

from kerasrl_fx.agents.runtime.actor import Actor


def sample(process: RandomProcess, actor: Actor) -> np.ndarray:
    """The next (n, actions) noise. It starts afresh with each episode."""
    state, rng = actor.notes.get("noise"), actor.rng
    if state is None:
        state = actor.notes["noise"] = np.zeros((actor.size, actor.nb_actions), np.float32)
    restarts = np.count_nonzero(actor.age) < actor.size
    if type(process) is GaussianWhiteNoiseProcess:
        state[:] = rng.normal(process.mu, process.current_sigma, state.shape)
    elif type(process) is OrnsteinUhlenbeckProcess:
        if restarts:
            state[actor.age == 0] = rng.normal(process.mu, process.current_sigma, state[actor.age == 0].shape)
        shock = rng.normal(0, process.current_sigma * math.sqrt(process.dt), state.shape)
        state += process.theta * process.dt * (process.mu - state) + shock
    else:
        if restarts:
            process.reset_states()
        state[:] = [process.sample() for _ in state]
        return state
    process.n_steps += len(state)
    return state
