"""States on their way into a network, through the user's keras-rl processor."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from rl.core import Processor
from rl.processors import WhiteningNormalizerProcessor

from kerasrl_fx.agents.replay.experience import Batch
from kerasrl_fx.compat.gyms import observations
from kerasrl_fx.compat.gyms.observations import Inputs


def as_states(batch: Any) -> np.ndarray:
    """keras-rl's batch of windows as one array."""
    return batch if isinstance(batch, np.ndarray) and not batch.dtype.hasobject else observations.windows(batch)


def network_inputs(states: np.ndarray, processor: Processor, training: bool) -> Inputs:
    if processor is None:
        return observations.split(states)
    if isinstance(processor, WhiteningNormalizerProcessor):
        states = states.astype(np.float64)  # it sums squares in the states' own type
        if not training and processor.normalizer is None:
            warnings.warn("The normaliser has seen no training data, so states are left as they are.", stacklevel=2)
            return states
        if not training:  # learning from a test would leak it into its own inputs
            processor = copy.copy(processor)
            processor.normalizer = copy.copy(processor.normalizer)
            processor.normalizer.update = lambda batch: None
    inputs: Inputs = processor.process_state_batch(observations.as_objects(states))
    return inputs


def processed(batch: Batch, process: Callable[[np.ndarray], Inputs]) -> Batch:
    # A copy, since the two windows share their frames and a processor may work in place.
    state, lead = process(batch.state.copy()), batch.reward.shape
    flat = process(batch.next_state.reshape(-1, *batch.next_state.shape[len(lead) :]))
    return batch._replace(
        state=state, next_state=keras.tree.map_structure(lambda each: np.reshape(each, (*lead, *each.shape[1:])), flat)
    )
