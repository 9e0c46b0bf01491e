"""The one loop behind every agent's `fit` and `test`, over any number of environments."""

from collections.abc import Callable

import numpy as np

from kerasrl_fx.agents.events import Events
from kerasrl_fx.agents.player import Player
from kerasrl_fx.compat.envs import Envs


def play(player: Player, envs: Envs, events: Events, finished: Callable[[], bool]) -> None:
    agent = player.agent
    training = agent.training
    announces_steps = events.wants_steps and envs.size == 1 and not (envs.restarts_on_step or events.concurrent)
    any_over = bool(player.over.any())
    while not finished():
        restarting = None
        if any_over and envs.restarts_on_step and player.state is not None:
            restarting = player.over  # these rows spend this tick on their reset
        elif any_over:
            which = player.over
            seed = agent._env_seed() if player.state is None else None
            player.begin(which, *envs.reset(which, seed, agent.rng))
            events.episodes_begin(player, which)
        if announces_steps:
            events.step_begin(int(player.age[0]))

        proposal, action = agent._choose(player, agent._tick(player.state))
        step = envs.step(action)
        transitions = player.advance(proposal, action, step)

        live = envs.size
        if live == 1:  # third-party policies read these
            agent.recent_observation, agent.recent_action = transitions.state[0, -1], action[0]
        if restarting is not None:
            transitions = transitions._replace(age=np.where(restarting, -1, transitions.age))
            live -= int(np.count_nonzero(restarting))
            player.begin(restarting, step.observation, step.info)
            events.episodes_begin(player, restarting)
        if training:
            agent._record(transitions, live)
        agent.step += live

        if events.wants_steps:
            events.steps_end(player, transitions, step.sent, envs, announces_steps)
        any_over = bool(np.count_nonzero(step.ended))
        if any_over:
            events.episodes_end(player)
        events.tick_end()
