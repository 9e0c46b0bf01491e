import itertools

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from kerasrl_fx.mdp import MDP, MDPEnv, discounted_returns, grid_world, q_learning, reinforce_episode, solve_switching


def test_discounted_returns():
    assert discounted_returns([1, 0, 2], 0.5).tolist() == [1.5, 1, 2]


def test_two_states_on_paper():
    # Staying in state 1 pays 2 a step, so it is worth 2 / (1 - 0.5); state 0 gets there for nothing.
    mdp = MDP([[[1, 0], [0, 1]], [[1, 0], [0, 1]]], [[0.5, 0], [0, 2]], 0.5)
    values, policy = mdp.value_iteration()
    assert values == pytest.approx([2, 4])
    assert policy.tolist() == [1, 1]
    assert mdp.evaluate([0, 0]) == pytest.approx([1, 0.5])
    assert mdp.markov_chain([[0.25, 0.75], [1, 0]]).tolist() == [[0.25, 0.75], [1, 0]]


@given(st.integers(0, 10**6), st.floats(0, 0.99))
def test_value_iteration_equals_the_best_of_all_policies(seed, discount):
    rng = np.random.default_rng(seed)
    mdp = MDP(rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2, 3)), discount)
    best = np.max([mdp.evaluate(policy) for policy in itertools.product(range(2), repeat=3)], axis=0)
    values, policy = mdp.value_iteration()
    assert values == pytest.approx(best, abs=1e-7)
    assert mdp.evaluate(policy) == pytest.approx(best, abs=1e-7)


def test_q_learning_reaches_the_goal_in_five_steps():
    grid = grid_world()
    q = q_learning(grid, 400, seed=0)
    assert grid.value_iteration()[0][grid.start] == pytest.approx(0.9**4)
    assert q[grid.start].max() == pytest.approx(0.9**4, abs=1e-3)
    assert grid.evaluate(q.argmax(axis=1))[grid.start] == pytest.approx(0.9**4)


def test_the_trap_gives_factors_of_0_9_and_0_91():
    policy = reinforce_episode(np.full((2, 4), 0.25), [(0, 1), (1, 2)], -0.1, 0.9)
    assert policy[1, 2] / policy[1, 0] == pytest.approx(0.9)
    assert policy[0, 1] / policy[0, 0] == pytest.approx(0.91)
    assert policy.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("transitions", "discount", "message"),
    [
        ([[[0.5]]], 0.9, "state 0, action 0"),
        ([[1.0]], 0.9, "shape"),
        ([[[1.0]]], 1.5, "discount"),
        ([[[1.0]]], 1, "terminal"),
    ],
)
def test_validation(transitions, discount, message):
    with pytest.raises(ValueError, match=message):
        MDP(transitions, [[0]], discount)


@pytest.mark.parametrize("one_hot", [False, True])
def test_environment(one_hot):
    env = MDPEnv(grid_world(), one_hot=one_hot)
    check_env(env, skip_render_check=True)
    env.reset()
    assert [env.step(action)[1:3] for action in (1, 1, 1, 0)][-2:] == [(0, False), (-0.1, True)]


def test_terminal_states_may_be_flags():
    chain = np.eye(3)[[1, 2, 2], None]
    assert MDP(chain, [[0], [1], [0]], 0.9, terminal=[False, False, True]).evaluate([0] * 3) == pytest.approx(
        [0.9, 1, 0]
    )


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(0, 10**6), st.floats(0, 1), st.integers(1, 4))
def test_the_switching_solver_equals_the_general_one(seed, cost, hold):
    rng = np.random.default_rng(seed)
    chain, rewards = rng.dirichlet(np.ones(3), 3), rng.normal(size=(3, 4))
    transitions, paid = np.zeros((3, 4, hold, 4, 3, 4, hold)), np.zeros((3, 4, hold, 4))
    for held, wait, wanted in itertools.product(range(4), range(hold), range(4)):
        taken = held if wait else wanted
        transitions[:, held, wait, wanted, :, taken, hold - 1 if taken != held else max(wait - 1, 0)] = chain
        paid[:, held, wait, wanted] = rewards[:, taken] - cost * abs(taken - held)
    _, policy = MDP(transitions.reshape(12 * hold, 4, -1), paid.reshape(-1, 4), 0.8).value_iteration()
    assert solve_switching(chain, rewards, cost, 0.8, hold).tolist() == policy.reshape(3, 4, hold)[..., 0].tolist()
