"""Twin delayed DDPG (Fujimoto et al., 2018)."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasrl_fx import checks
from kerasrl_fx.agents.algorithms.ddpg import DDPGAgent, DDPGLearner
from kerasrl_fx.agents.replay.experience import Batch
from kerasrl_fx.storage import storable


class TD3Learner(DDPGLearner):
    agent: "TD3Agent"

    def amend(self, batch: Batch, ids: np.ndarray, rng: np.random.RandomState) -> Batch:
        noise, clip = self.agent.target_noise, self.agent.target_noise_clip
        return (
            batch._replace(extra=rng.normal(0, noise, tuple(batch.action.shape)).clip(-clip, clip)) if noise else batch
        )

    def follow_critic(self, batch: Batch, train_actor: bool) -> None:
        follow = partial(super().follow_critic, batch, train_actor)
        if self.agent.policy_delay == 1:
            follow()
        else:
            tf.cond(self.optimizers[1].iterations % self.agent.policy_delay == 0, follow, lambda: None)


@storable("td3-agent")
class TD3Agent(DDPGAgent):
    """DDPG with a twin of the critic, noise on the target action and a slower actor.

    `target_noise` and its clip are in the action's own units. Other arguments are `DDPGAgent`'s.
    """

    learner_class = TD3Learner

    def __init__(
        self,
        *args: Any,
        policy_delay: int = 2,
        target_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        target_model_update: float = 0.005,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, target_model_update=target_model_update, **kwargs)  # type: ignore[misc]
        self.policy_delay = checks.whole("policy_delay", policy_delay)
        self.target_noise = checks.number("target_noise", target_noise, 0)
        self.target_noise_clip = checks.number("target_noise_clip", target_noise_clip, 0)
        self.add_twin_critic()
