"""What `reset` and `step` return under the old API and the new."""

from typing import Any


def split_reset(env: Any, answer: Any) -> tuple[Any, dict[str, Any]]:
    """The observation and `info`, under either API."""
    if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict):
        return answer
    return answer, getattr(env, "full_info", {})


def split_step(env: Any, answer: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """The observation, the reward, whether it terminated, whether it ended at all, and `info`."""
    if len(answer) == 5:
        observation, reward, terminated, truncated, info = answer
        return observation, reward, terminated, terminated or truncated, info
    observation, reward, ended, info = answer
    terminated = ended and not info.get("TimeLimit.truncated", False)
    return observation, reward, terminated, ended, getattr(env, "full_info", info)


def skip_broken_checker(env: Any) -> None:
    """gym's checker uses `np.bool8`, which NumPy 2 removed."""
    while getattr(env, "__dict__", {}).get("env", env) is not env:
        if type(env).__module__ == "gym.wrappers.env_checker":
            env.checked_step = True
        env = env.env
