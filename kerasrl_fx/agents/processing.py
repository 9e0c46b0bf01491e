"""States on their way into a network, through the user's keras-rl processor."""

import copy
import warnings
from typing import Any

import keras
import numpy as np
from rl.processors import WhiteningNormalizerProcessor

from kerasrl_fx.agents.experience import Batch
from kerasrl_fx.compat import observations


def network_inputs(states: np.ndarray, processor: Any, training: bool) -> Any:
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
    return processor.process_state_batch(observations.as_objects(states))


def processed(batch: Batch, agent: Any) -> Batch:
    if agent.processor is None and batch.state.dtype.names is None:
        return batch
    state, lead = agent.process_state_batch(batch.state), batch.reward.shape
    flat = agent.process_state_batch(batch.next_state.reshape(-1, *batch.next_state.shape[len(lead) :]))
    return batch._replace(
        state=state, next_state=keras.tree.map_structure(lambda each: np.reshape(each, (*lead, *each.shape[1:])), flat)
    )
