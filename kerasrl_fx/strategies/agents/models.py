"""The networks that strategies use unless they bring their own.

A bar's move is mostly noise, and a plain network spends its weights on that. With `signals` above
zero, market features pass through a few sparse linear signals, and Q has the shape that trading gives it:

    Q = value + position * (expected gain) + |change| * (cost) + [any change] * (price of a scarce change)

Every coefficient is learned. None of the broker's numbers is built in.
"""

import keras
import numpy as np
from keras import KerasTensor, ops

from kerasrl_fx.market.market import Market
from kerasrl_fx.strategies.agents.settings import Network


class DefaultModels:
    def __init__(self, network: Network, market: Market, shape: tuple[int, int]) -> None:
        self.network, self.shape, self.max_lots = network, shape, market.rules.max_lots
        self.nb_features = len(market.feature_names)
        self.shaped = network.signals > 0 and market.rules.action_mode == "position"

    def per_action(self, outputs: int) -> keras.Model:
        """Q-values or logits."""
        if not self.shaped:
            return self.plain(outputs)
        state = keras.Input(self.shape)
        positions = state[:, 0, :1] * 0 + np.linspace(-1, 1, outputs, dtype=np.float32)[None]
        return keras.Model(state, self._shaped_q(state, positions))

    def plain(self, outputs: int, activation: str | None = None) -> keras.Model:
        state = keras.Input(self.shape)
        return keras.Model(state, keras.layers.Dense(outputs, activation)(self._hidden(keras.layers.Flatten()(state))))

    def actor(self) -> keras.Model:
        if not self.shaped:
            return self.plain(1, "tanh")
        state = keras.Input(self.shape)
        signals, hidden, held = self._encode(state, self.network.sparsity / 5)
        # A blend of going long, going short and holding, since those are all that linear profits ever ask for.
        urge = 5 * (
            signals[:, :1] * np.array([[1, -1, 0]], np.float32)
            + keras.layers.Dense(3, kernel_initializer="zeros")(hidden)
        )
        # The penalty keeps the softmax from saturating, after which the actor would stop learning.
        blend = ops.softmax(keras.layers.ActivityRegularization(l2=1e-5)(urge))
        return keras.Model(state, blend[:, :1] - blend[:, 1:2] + blend[:, 2:] * held)

    def critic(self) -> keras.Model:
        state, action = keras.Input(self.shape), keras.Input((1,))
        if self.shaped:
            return keras.Model([state, action], self._shaped_q(state, action))
        both = keras.layers.Concatenate()([keras.layers.Flatten()(state), action])
        return keras.Model([state, action], keras.layers.Dense(1)(self._hidden(both)))

    def _hidden(self, x: KerasTensor) -> KerasTensor:
        for units in self.network.hidden:
            x = keras.layers.Dense(units, "relu")(x)
        return x

    def _encode(self, state: KerasTensor, sparsity: float) -> tuple[KerasTensor, KerasTensor, KerasTensor]:
        """The signals, the last hidden layer and the position held."""
        signals = keras.layers.Dense(
            self.network.signals,
            use_bias=False,
            kernel_initializer=keras.initializers.RandomNormal(0, 0.02),
            kernel_regularizer=keras.regularizers.L1(sparsity),
        )(keras.layers.Flatten()(state[:, :, : self.nb_features]))
        account = state[:, -1, self.nb_features :]
        return signals, self._hidden(keras.layers.Concatenate()([3 * signals, account])), account[:, :1]

    def _shaped_q(self, state: KerasTensor, position: KerasTensor) -> KerasTensor:
        signals, hidden, held = self._encode(state, self.network.sparsity)
        value, gain, cost, scarcity = ops.split(keras.layers.Dense(4, kernel_initializer="zeros")(hidden), 4, axis=1)
        change = ops.abs(position - held)
        return (
            value
            + position * (signals[:, :1] + gain)
            + change * cost
            + ops.minimum(change * self.max_lots, 1) * scarcity
        )
