"""The networks that strategies use unless they bring their own.

A bar's move is mostly noise, and a plain network spends its weights on that. With `signals` above
zero, market features pass through a few sparse linear signals, and Q has the shape that trading gives it:

    Q = value + position * (expected gain) + |change| * (cost) + [any change] * (price of a scarce change)

Every coefficient is learned. None of the broker's numbers is built in.
"""

import keras
import numpy as np
from keras import KerasTensor, ops

from kerasrl_fx.agents import networks
from kerasrl_fx.market.market import Market
from kerasrl_fx.strategies.agents.forecasting import CARRY, COST
from kerasrl_fx.strategies.agents.settings import Network


class DefaultModels:
    def __init__(self, network: Network, market: Market, shape: tuple[int, int]) -> None:
        self.network, self.shape, self.max_lots = network, shape, market.rules.max_lots
        self.nb_features = len(market.feature_names)
        self.shaped = network.signals > 0 and market.rules.action_mode == "position"

    def around_model(self, own: keras.Model, continuous: bool) -> keras.Model:
        """What the agent gets when the user brings a Q-network or an actor."""
        return own

    def around_critic(self, own: keras.Model) -> keras.Model:
        return own

    def per_action(self, outputs: int) -> keras.Model:
        """Q-values or logits."""
        if not self.shaped:
            return self.plain(outputs)
        state = keras.Input(self.shape)
        return keras.Model(state, self._shaped_q(state, self._positions(state, outputs)))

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

    def _positions(self, state: KerasTensor, count: int) -> KerasTensor:
        return state[:, 0, :1] * 0 + np.linspace(-1, 1, count, dtype=np.float32)[None]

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

    def _shaped_q(self, state: KerasTensor, position: KerasTensor, /) -> KerasTensor:
        signals, hidden, held = self._encode(state, self.network.sparsity)
        value, gain, cost, scarcity = ops.split(keras.layers.Dense(4, kernel_initializer="zeros")(hidden), 4, axis=1)
        change = ops.abs(position - held)
        return (
            value
            + position * (signals[:, :1] + gain)
            + change * cost
            + ops.minimum(change * self.max_lots, 1) * scarcity
        )


@keras.saving.register_keras_serializable("kerasrl_fx")
class Baseline(keras.Layer):
    """Adds its second input to its first, but only while that is being fitted to a target."""

    def call(self, inputs: list[KerasTensor], training: bool | None = None) -> KerasTensor:
        return inputs[0] + inputs[1] if training else inputs[0]


class ForecastModels(DefaultModels):
    """For +forecast. The actor is a band within which it holds, and

        Q = (a curve over positions) + |change| * (cost) - (what a limit on changes takes away)

    What the coming bars are worth to any position is far larger than the gaps between actions, and its errors would
    cause needless trades. No action alters it, so a `Baseline` takes it up, and it is left out of the targets.
    The user's own network draws the curve, or places the band, in place of the hidden layers.
    """

    def __init__(self, network: Network, market: Market, shape: tuple[int, int]) -> None:
        super().__init__(network, market, shape)
        self.shaped, self.nb_actions = True, market.nb_actions
        self._held = market.observation_size - market.rules.account_features
        self._waits = market.observation_size + 1  # a limit shows the current action, and then its own state
        self._is_limited, self._orders = shape[1] > self._waits, market.rules.action_mode == "order"

    def around_model(self, own: keras.Model, continuous: bool) -> keras.Model:
        networks.check_output(own, 1 if continuous else self.nb_actions, "model")
        if continuous:
            return self.actor(own)
        state = keras.Input(self.shape)
        curve = own(self._without_account(state))
        curve -= ops.mean(curve, axis=1, keepdims=True)
        return keras.Model(state, self._shaped_q(state, self._positions(state, self.nb_actions), curve))

    def around_critic(self, own: keras.Model) -> keras.Model:
        networks.check_output(own, 1, "critic")
        state, action = keras.Input(self.shape), keras.Input((1,))
        seen = self._without_account(state)
        return keras.Model(
            [state, action], self._shaped_q(state, action, own([seen, action]) - own([seen, 0 * action]))
        )

    def actor(self, own: keras.Model | None = None) -> keras.Model:
        state = keras.Input(self.shape)
        _, ahead, held, waits = self._read(state)
        hidden = self._hidden(ops.concatenate([ahead, waits], axis=1))
        # The penalty keeps the edges from saturating, after which the actor would stop learning.
        middle, width = ops.split(keras.layers.ActivityRegularization(l2=1e-5)(_linear(2, ahead, hidden)), 2, axis=1)
        if own is not None:
            middle = 3 * own(self._without_account(state))
        low, high = (ops.tanh(middle + side * ops.softplus(width)) for side in (-1, 1))
        position = ops.minimum(ops.maximum(held, low), high)
        return keras.Model(state, position - held if self._orders else position)

    def _read(self, state: KerasTensor) -> tuple[KerasTensor, KerasTensor, KerasTensor, KerasTensor]:
        """The next bar's inputs, all the forecast's on a gentler scale, the position held and the limit's state."""
        frame, first = state[:, -1], self._held - self.nb_features
        now, later = frame[:, first : first + CARRY + 1], frame[:, first + CARRY + 1 : self._held]
        ahead = ops.concatenate([ops.arcsinh(now), later], axis=1)
        held = frame[:, self._held : self._held + 1]
        return now, ahead, ops.sinh(held) if self._orders else held, frame[:, self._waits :]

    def _without_account(self, state: KerasTensor) -> KerasTensor:
        """Once a position is taken, what it is worth does not depend on the one before."""
        columns = np.arange(self.shape[1])
        return state * ((columns < self._held + self._orders) | (columns >= self._waits)).astype(np.float32)

    def _shaped_q(self, state: KerasTensor, action: KerasTensor, /, curve: KerasTensor | None = None) -> KerasTensor:
        now, ahead, held, waits = self._read(state)
        hidden = self._hidden(ops.concatenate([ahead, waits], axis=1))
        wanted = held + action if self._orders else action
        position = ops.clip(wanted, -1, 1) if self._orders else action
        change, square = ops.abs(position - held), ops.square(position)
        # Each shape has a mean near zero over the positions, so that it cannot stand in for the baseline.
        shapes = [position, square - 0.4, ops.abs(position) - 0.55, position * (square - 0.7)]
        q = _mix(shapes, now, hidden) if curve is None else _mix(shapes, now) + curve
        q += _mix([change - 0.73], now[:, COST : COST + 1])
        if self._orders:
            q -= ops.abs(wanted - position)
        if self._is_limited:
            # A limit can only take away. If errors could make a spent change look good, it would trade for that.
            toll = ops.softplus(_mix([position * 0 + 1, position, square], hidden) - 2)
            q -= toll * ops.minimum(change * self.max_lots, 1)
            q += _linear(1, hidden)  # what the changes that are left are worth
        return Baseline()([q, _linear(1, now, ops.abs(now), keras.layers.Dense(16, "relu")(ahead))])


def _linear(outputs: int, *inputs: KerasTensor) -> KerasTensor:
    return keras.layers.Dense(outputs, kernel_initializer="zeros")(ops.concatenate(inputs, axis=1))


def _mix(shapes: list[KerasTensor], *inputs: KerasTensor) -> KerasTensor:
    """The sum of the shapes, each weighted by a linear function of the inputs."""
    weights = _linear(len(shapes), *inputs)
    return sum(weights[:, place : place + 1] * shape for place, shape in enumerate(shapes))
