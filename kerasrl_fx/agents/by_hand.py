"""keras-rl's `forward` and `backward`, for users who run the loop themselves."""

from typing import Any

import numpy as np

from kerasrl_fx.agents.player import Player
from kerasrl_fx.compat import observations
from kerasrl_fx.compat.envs import Step, batched_info


class ByHand:
    """One episode. A step is stored once its reward and the observation after it are both known."""

    def __init__(self, agent: Any, state: dict[str, Any] | None = None) -> None:
        self.agent, self.training = agent, agent.training
        self._player = Player(agent, 1)
        self._decided: Any = None
        self._reward: float | None = None
        if state:
            self._player.set_state(state["player"])
            self._decided = state["decided"]

    def get_state(self) -> dict[str, Any]:
        return {"player": self._player.get_state(), "decided": self._decided}

    def forward(self, observation: Any, info: dict[str, Any]) -> Any:
        agent, player = self.agent, self._player
        self._frame = observations.stack([observation])
        if self._decided is None:
            player.begin(np.ones(1, bool), self._frame, batched_info(info))
        else:
            self._finish_step(batched_info(info), terminal=False)
        self._decided, self._reward = agent._choose(player, agent._tick(player.state)), None
        action = self._decided[1][0]
        return action.copy() if agent.continuous else int(action)

    def backward(self, reward: float, terminal: bool) -> None:
        self._reward = reward
        if terminal and self._decided is not None:
            self._finish_step({}, terminal=True)  # nothing is bootstrapped, so any next observation will do
            if self.training:
                self.agent._learn(self.agent._last_states)

    def _finish_step(self, info: dict[str, Any], terminal: bool) -> None:
        (proposal, action), self._decided = self._decided, None
        ended = np.array([terminal])
        step = Step(self._frame, np.array([self._reward or 0.0], np.float64), ended, ended, info, action)
        transitions = self._player.advance(proposal, action, step)
        if self.training and self._reward is not None:
            # Users who count `agent.step` themselves expect warm-up to follow it.
            progress = self.agent.progress
            progress.learned = progress.seen = max(progress.seen, self.agent.step - 1)
            self.agent._record(transitions, 1)
