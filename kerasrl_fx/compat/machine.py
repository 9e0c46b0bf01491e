"""Refusing at once what this machine's memory cannot hold."""

from pathlib import Path

import psutil

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory() -> int:
    """The bytes that this process may use: the machine's, or fewer in a container or under `ulimit -v`."""
    texts = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.is_file()]
    limits = [int(text) for text in texts if text.isdigit()]
    if psutil.LINUX:
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(each for each in (psutil.virtual_memory().total, *limits) if each > 0)


def refuse_unless_fits(nbytes: float, what: str) -> None:
    """`what` names the settings to lower, as in "A memory with limit=1000"."""
    if nbytes > 2**27 and nbytes > (most := memory()):
        raise ValueError(f"{what} needs about {nbytes / 1e9:,.1f} GB, but this machine has {most / 1e9:,.1f} GB.")
