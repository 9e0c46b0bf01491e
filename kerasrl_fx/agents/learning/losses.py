"""Targets and losses as pure functions of tensors. The last axis runs over actions."""

import math

import tensorflow as tf
from tensorflow import Tensor

_FORBIDDEN = -1e30


def huber(error: Tensor, clip: float) -> Tensor:
    if math.isinf(clip):
        return 0.5 * tf.square(error)
    inside = tf.minimum(tf.abs(error), clip)
    return 0.5 * tf.square(inside) + clip * (tf.abs(error) - inside)


def mean(values: Tensor, weight: Tensor | None) -> Tensor:
    return tf.reduce_mean(values if weight is None else values * weight)


def masked(q: Tensor, allowed: Tensor | None) -> Tensor:
    return q if allowed is None else tf.where(allowed > 0, q, _FORBIDDEN)


def pick(q: Tensor, action: Tensor) -> Tensor:
    return tf.reduce_sum(q * tf.one_hot(tf.cast(action, tf.int32), q.shape[-1]), axis=-1)


def greedy_value(q: Tensor, allowed: Tensor | None, selector: Tensor | None = None) -> Tensor:
    """Q of the best allowed action. In double DQN, `selector` decides which action that is."""
    if selector is not None:
        return pick(q, tf.argmax(masked(selector, allowed), axis=-1, output_type=tf.int32))
    best = tf.reduce_max(masked(q, allowed), axis=-1)
    return best if allowed is None else tf.where(best > _FORBIDDEN, best, 0.0)


def within(action: Tensor, interval: Tensor | None) -> Tensor:
    """Continuous actions projected onto (..., 2, size) lowest and highest values."""
    return action if interval is None else tf.minimum(tf.maximum(action, interval[..., 0, :]), interval[..., 1, :])


def can_move(interval: Tensor | None) -> Tensor | None:
    """1 for each row whose interval leaves a choice, and 0 for the rest."""
    return None if interval is None else tf.cast(tf.reduce_any(interval[:, 1] > interval[:, 0], axis=1), tf.float32)


def categorical(logits: Tensor, allowed: Tensor | None, action: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of `action`, and the entropy, of a softmax over the allowed actions."""
    log_p = tf.nn.log_softmax(masked(logits, allowed))
    log_p = tf.maximum(log_p, -80.0)  # keeps 0 * log 0 and its gradient finite
    return pick(log_p, action), -tf.reduce_sum(tf.exp(log_p) * log_p, axis=-1)


def gaussian(centre: Tensor, log_std: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """The log-density of `action`, and the entropy, of independent normal components."""
    log_norm = log_std + 0.5 * math.log(2 * math.pi)
    log_density = -0.5 * tf.square((action - centre) * tf.exp(-log_std)) - log_norm
    return tf.reduce_sum(log_density, axis=-1), tf.reduce_sum(log_norm + 0.5)
