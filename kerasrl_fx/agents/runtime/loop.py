"""The one loop behind every agent's `fit` and `test`, over any number of environments."""

from collections.abc import Callable

import numpy as np

from kerasrl_fx.agents.runtime.actor import Actor
from kerasrl_fx.agents.runtime.events import Events
from kerasrl_fx.agents.runtime.learner import Learner
from kerasrl_fx.compat.gyms.envs import Envs


def play(learner: Learner, actor: Actor, envs: Envs, events: Events, finished: Callable[[], bool]) -> None:
    selector, seeds = actor.selector, actor.training and learner.agent.private_rng is not None
    envs.watchers, envs.limited = events.action_watchers, bool(selector.rules)
    announces_steps = events.wants_steps and envs.size == 1 and not (envs.restarts_on_step or events.concurrent)
    any_over = bool(actor.over.any())
    while not finished():
        restarting = None
        if any_over and envs.restarts_on_step and actor.started:
            restarting = actor.over  # these rows spend this tick on their reset
        elif any_over:
            events.episodes_begin(actor, which := actor.over)
            seed = int(actor.rng.randint(2**31 - 1)) if seeds and not actor.started else None
            selector.limits.reset(which)
            actor.begin(which, *envs.reset(which, seed, actor.rng, actor.admit))
        if announces_steps:
            events.step_begin(int(actor.age[0]))

        proposal, action = learner.decide(actor)
        selector.commit(action, actor.allowed)
        step = envs.step(action)
        transitions, live = actor.advance(proposal, action, step), envs.size

        if restarting is not None:
            transitions = transitions._replace(age=np.where(restarting, -1, transitions.age))
            live -= int(np.count_nonzero(restarting))
            events.episodes_begin(actor, restarting)
            selector.limits.reset(restarting)
            actor.begin(restarting, step.observation, step.info)
        if actor.training:
            learner.record(actor, transitions, live)
        any_over = bool(np.count_nonzero(step.ended))
        events.tick_end(actor, transitions, live, step.sent, envs, announces_steps, any_over)
