"""keras-rl's random processes for n environments at once, each with noise of its own."""

import math
from typing import Any

import numpy as np
from rl.random import GaussianWhiteNoiseProcess, OrnsteinUhlenbeckProcess


def restart(process: Any, state: np.ndarray, which: np.ndarray, rng: Any) -> None:
    if type(process) is OrnsteinUhlenbeckProcess:
        state[which] = rng.normal(process.mu, process.current_sigma, state[which].shape)
    else:
        process.reset_states()


def sample(process: Any, state: np.ndarray, rng: Any) -> np.ndarray:
    """The next (n, size) noise. `state` holds the previous one and is updated in place."""
    if type(process) is GaussianWhiteNoiseProcess:
        state[:] = rng.normal(process.mu, process.current_sigma, state.shape)
    elif type(process) is OrnsteinUhlenbeckProcess:
        shock = rng.normal(0, process.current_sigma * math.sqrt(process.dt), state.shape)
        state += process.theta * process.dt * (process.mu - state) + shock
    else:
        state[:] = [process.sample() for _ in state]
        return state
    process.n_steps += len(state)
    return state
