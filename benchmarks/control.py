"""Gymnasium's own tasks: the score over 100 episodes, and the training time until it was reached.

Training pauses at fixed intervals for 10 episodes. If they reach the goal, 100 others are played, and
training ends if those do too. Only training is timed, compilation included. Settings are the same on both sides.

    python benchmarks/control.py kerasrl_fx|sb3 AGENT SEED...
"""

import json
import sys
import time
from functools import partial

import gymnasium
import numpy as np

CARTPOLE, PENDULUM = ("CartPole-v1", 475), ("Pendulum-v1", -200)
# The task with its goal, the most steps, the steps between pauses, and the number of environments.
PLANS = {
    "dqn": (*CARTPOLE, 50_000, 2500, 1),
    "a2c": (*CARTPOLE, 500_000, 10_000, 8),
    "a3c": (*CARTPOLE, 500_000, 10_000, 8),
    "ddpg": (*PENDULUM, 20_000, 1000, 1),
    "td3": (*PENDULUM, 20_000, 1000, 1),
    "bootstrapped-dqn": (*CARTPOLE, 50_000, 2500, 1),
    "sarsa": (*CARTPOLE, 100_000, 5000, 8),
    "reinforce": (*CARTPOLE, 200_000, 10_000, 8),
    "qac": (*CARTPOLE, 200_000, 10_000, 8),
    "ppo": (*CARTPOLE, 100_000, 4000, 8),
    "sac": (*PENDULUM, 20_000, 1000, 1),
    "cem": ("CartPole-v1", 195, 100_000, 5000, 1),
    "naf": ("Pendulum-v1", -300, 50_000, 1000, 1),
}
DQN = {"hidden": (256, 256), "batch": 64, "interval": 2, "target": 250, "eps": 0.04, "anneal": 8000}
DDPG = {"hidden": (128, 128), "batch": 128, "gamma": 0.98, "noise": 0.1}
PPO = {"n_steps": 256, "rate": 3e-4}  # Stable-Baselines3's defaults, with its 2048 steps shared among the environments
WARMUP = 1000


def ours(name, task, nb_envs, seed):
    import keras

    from kerasrl_fx import agents
    from kerasrl_fx.compat.keras_rl import seeded_weights

    from rl.memory import EpisodeParameterMemory, SequentialMemory  # isort: skip
    from rl.policy import EpsGreedyQPolicy, LinearAnnealedPolicy  # isort: skip
    from rl.random import GaussianWhiteNoiseProcess  # isort: skip

    env = gymnasium.make(task) if nb_envs == 1 else gymnasium.make_vec(task, nb_envs, "sync")
    state, action = keras.Input((1, 4 if task == "CartPole-v1" else 3)), keras.Input((1,))

    def network(inputs, hidden, outputs, activation="relu", last=lambda x: x):
        x = keras.ops.concatenate([keras.layers.Flatten()(each) for each in inputs], axis=1)
        for units in hidden:
            x = keras.layers.Dense(units, activation)(x)
        return keras.Model(inputs if len(inputs) > 1 else inputs[0], last(keras.layers.Dense(outputs)(x)))

    memory, policy = (
        SequentialMemory(100_000, window_length=1),
        LinearAnnealedPolicy(EpsGreedyQPolicy(), "eps", 1, DQN["eps"], 0, DQN["anneal"]),
    )
    replay = {
        "nb_actions": 2,
        "memory": memory,
        "batch_size": DQN["batch"],
        "train_interval": DQN["interval"],
        "target_model_update": DQN["target"],
        "nb_steps_warmup": WARMUP,
        "delta_clip": 1,
        "seed": seed,
    }
    optimizer = keras.optimizers.Adam(1e-3)
    with seeded_weights(seed):
        if name == "dqn":
            agent = agents.DQNAgent(network([state], DQN["hidden"], 2), policy, **replay)
        elif name == "bootstrapped-dqn":
            agent = agents.BootstrappedDQNAgent(network([state], (64, 64), 2), **replay)
        elif name == "sarsa":
            agent = agents.SARSAAgent(network([state], (64, 64), 2), 2, policy, seed=seed)
        elif name == "cem":  # the textbook's form: a linear policy, refitted to the best fifth of the latest episodes
            memory = EpisodeParameterMemory(50, window_length=1)
            agent = agents.CEMAgent(network([state], (), 2), 2, memory, elite_frac=0.2, noise_ampl=0.5, seed=seed)
        elif name == "naf":
            value, entries = (network([state], (64, 64), 1) for _ in range(2))
            mu = network([state], (64, 64), 1, last=lambda x: 2 * keras.ops.tanh(x))
            agent = agents.NAFAgent(
                value, entries, mu, GaussianWhiteNoiseProcess(sigma=0.5), "full", 1, memory, DDPG["gamma"],
                DDPG["batch"], WARMUP, target_model_update=0.005, seed=seed,
            )  # fmt: skip
        elif name == "sac":
            actor, critic = network([state], DDPG["hidden"], 2), network([state, action], DDPG["hidden"], 1)
            agent = agents.SACAgent(
                1, actor, critic, action, memory, DDPG["gamma"], DDPG["batch"], WARMUP, WARMUP, seed=seed
            )
        elif name in ("ddpg", "td3"):
            # Stable-Baselines3 counts noise in half-ranges of the action, and Pendulum's is 2.
            smoothing = {"target_noise": 0.4, "target_noise_clip": 1.0} if name == "td3" else {}
            agent = {"ddpg": agents.DDPGAgent, "td3": agents.TD3Agent}[name](
                1,
                network([state], DDPG["hidden"], 1, last=lambda x: 2 * keras.ops.tanh(x)),
                network([state, action], DDPG["hidden"], 1),
                action,
                memory,
                DDPG["gamma"],
                DDPG["batch"],
                WARMUP,
                WARMUP,
                random_process=GaussianWhiteNoiseProcess(sigma=2 * DDPG["noise"]),
                target_model_update=0.005,
                seed=seed,
                **smoothing,
            )
        else:
            kind = {
                "a2c": agents.A2CAgent,
                "a3c": agents.A3CAgent,
                "reinforce": agents.ReinforceAgent,
                "qac": agents.QACAgent,
                "ppo": partial(agents.PPOAgent, n_steps=PPO["n_steps"]),
            }[name]
            actor, critic = (network([state], (64, 64), outputs, "tanh") for outputs in (2, 2 if name == "qac" else 1))
            agent = kind(2, actor, critic, seed=seed)
            if name in ("a2c", "a3c", "ppo"):  # Stable-Baselines3's first weights and optimizer
                for model, gain in ((actor, 0.01), (critic, 1.0)):
                    for kernel, each in zip(model.weights[::2], (2**0.5, 2**0.5, gain), strict=True):
                        kernel.assign(keras.initializers.Orthogonal(each)(kernel.shape))
                optimizer = keras.optimizers.RMSprop(7e-4, 0.99, epsilon=1e-10, global_clipnorm=0.5)
            if name == "ppo":
                optimizer = keras.optimizers.Adam(PPO["rate"], epsilon=1e-5, global_clipnorm=0.5)
    if name == "qac":  # its weights are raw Q-values, so a quick actor locks in its first guess
        optimizer = [keras.optimizers.Adam(1e-4), keras.optimizers.Adam(3e-3)]
    agent.compile(*[] if name == "cem" else [optimizer])

    def learn(steps, interval, pause):
        class Pause(agents.Evaluation):
            def score(self):
                agent.stop_training = pause(agent.step)
                return 0

        agent.fit(env, steps, callbacks=[Pause(None, interval, restore_best=False)], verbose=0)

    def act(observations):
        if name == "cem":  # a fit would end on the best weights, and the model holds those on trial
            kernel, bias = agent.get_weights_list(agent.best_seen[1])
            return (observations @ kernel + bias).argmax(axis=1)
        model = agent.mu_model if name == "naf" else next(iter(agent.networks().values()))
        outputs = model.predict_on_batch(observations[:, None])
        outputs = 2 * np.tanh(outputs[:, :1]) if name == "sac" else outputs
        return outputs if agent.continuous else outputs.reshape(len(outputs), -1, 2).mean(axis=1).argmax(axis=1)

    return learn, act


def stable_baselines(name, task, nb_envs, seed):
    import stable_baselines3 as sb3
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    common = {"policy": "MlpPolicy", "env": make_vec_env(task, nb_envs, seed), "seed": seed}
    replay = {"learning_rate": 1e-3, "buffer_size": 100_000, "learning_starts": WARMUP}
    if name == "dqn":
        model = sb3.DQN(
            **common,
            **replay,
            batch_size=DQN["batch"],
            train_freq=DQN["interval"],
            target_update_interval=DQN["target"],
            exploration_fraction=DQN["anneal"] / PLANS[name][2],
            exploration_final_eps=DQN["eps"],
            policy_kwargs={"net_arch": list(DQN["hidden"])},
        )
    elif name == "a2c":
        model = sb3.A2C(**common)
    elif name == "ppo":
        model = sb3.PPO(**common, n_steps=PPO["n_steps"], learning_rate=PPO["rate"])
    else:
        noise = None if name == "sac" else NormalActionNoise(np.zeros(1), np.full(1, DDPG["noise"]))
        model = getattr(sb3, name.upper())(
            **common,
            **replay,
            policy_kwargs={"net_arch": list(DDPG["hidden"])},
            gamma=DDPG["gamma"],
            batch_size=DDPG["batch"],
            action_noise=noise,
        )

    def learn(steps, interval, pause):
        model.learn(
            steps, ConvertCallback(lambda *_: bool(model.num_timesteps % interval or not pause(model.num_timesteps)))
        )

    return learn, lambda observations: model.predict(observations, deterministic=True)[0]


def score(act, task, episodes, seed):
    env = gymnasium.make_vec(task, episodes)
    observations, totals, running = env.reset(seed=seed)[0], np.zeros(episodes), np.ones(episodes, bool)
    while running.any():
        observations, rewards, terminated, truncated, _ = env.step(act(observations))
        totals += rewards * running
        running &= ~(terminated | truncated)
    return float(totals.mean())


def measure(library, name, seed):
    task, goal, most, interval, nb_envs = PLANS[name]
    learn, act = (ours if library == "kerasrl_fx" else stable_baselines)(name, task, nb_envs, seed)
    steps, spent = [most], np.zeros(2)

    def clocks():
        return np.array([time.perf_counter(), time.process_time()])

    def pause(step):
        spent[:] += clocks()
        reached = score(act, task, 10, 1000) >= goal and score(act, task, 100, 2000) >= goal
        steps.append(step)
        spent[:] -= clocks()
        return reached

    spent -= clocks()
    learn(most, interval, pause)
    spent += clocks()
    result = {"steps": steps[-1], "seconds": spent[0], "cpu_seconds": spent[1]}
    return result | {"score": score(act, task, 100, 3000)}  # on episodes that had no say in stopping


if __name__ == "__main__":
    runs = [measure(sys.argv[1], sys.argv[2], int(seed)) for seed in sys.argv[3:]]
    print(
        json.dumps(
            {key: round(float(np.median([run[key] for run in runs])), 1) for key in runs[0]}
            | {"scores": [round(run["score"]) for run in runs]}
        )
    )
