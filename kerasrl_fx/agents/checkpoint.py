"""A whole agent in one file: a zip of `agent.json` and NumPy arrays (docs/formats.md)."""

import dataclasses
import json
import random
import zipfile
import zlib
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasrl_fx.agents import networks
from kerasrl_fx.agents.codec import Decoder, Encoder
from kerasrl_fx.storage import PathLike, atomic_path, read_versioned

FORMAT_VERSION = 1
_MANIFEST = "agent.json"
_STATE = ("private_rng", "action_bounds", "attachments")
_PASSING = ("step", "_running", "_last_states")


def _global_random() -> tuple[Any, Any]:
    return np.random.get_state(), random.getstate()


def set_global_random(state: tuple[Any, Any]) -> None:
    np.random.set_state(state[0])
    random.setstate(state[1])


def save(agent: Any, path: PathLike) -> None:
    if agent._helpers is None:
        raise ValueError("The model has no Input and has never been called, so there is nothing to save yet.")
    encode = Encoder()
    arguments = {name: value for name, value in agent.arguments().items() if name != "custom_model_objects"}
    progress = dataclasses.replace(agent.progress, global_random=agent.progress.global_random or _global_random())
    document = {
        "format_version": FORMAT_VERSION,
        "class": encode.name(type(agent)),
        "arguments": encode(arguments),
        "compile": encode(
            {"optimizers": agent.optimizers, "metrics": agent.compiled_metrics, "jit": agent.jit_compile}
        ),
        "example": encode(
            None if all(hasattr(each, "inputs") for each in agent.networks().values()) else agent._last_states
        ),
        "variables": encode([variable.numpy() for variable in agent.variables()]),
        "state": encode(
            {name: getattr(agent, name) for name in _STATE}
            | {"progress": progress, "step": progress.seen}
            | _added_by_subclass(agent)
        ),
    }
    document["custom_objects"] = sorted(encode.custom_names)
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(document))
        for number, array in enumerate(encode.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _added_by_subclass(agent: Any) -> dict[str, Any]:
    """Its attributes that are plain data. Loading calls no constructor of the user's."""
    if type(agent).__module__.startswith("kerasrl_fx."):
        return {}
    plain = int | float | str | np.ndarray | np.generic | None
    return {
        name: value
        for name, value in vars(agent).items()
        if name not in _PASSING and all(isinstance(leaf, plain) for leaf in keras.tree.flatten(value))
    }


def load(path: PathLike, custom_objects: dict[str, Any] | None = None) -> Any:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no saved agent at {path}.")
    before = _global_random()  # building networks draws from them
    try:
        with zipfile.ZipFile(path) as archive:
            document = read_versioned(archive.read(_MANIFEST), FORMAT_VERSION, path)
            custom = {**keras.saving.get_custom_objects(), **(custom_objects or {})}
            missing = [name for name in document["custom_objects"] if name not in custom]
            if missing:
                example = ", ".join(f'"{name}": {name}' for name in missing)
                raise ValueError(
                    f"{path} uses your own code, which is stored by name only. Pass custom_objects={{{example}}}."
                )
            return _rebuild(document, lambda number: np.load(archive.open(f"{number}.npy"), allow_pickle=False), custom)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, OSError, NotImplementedError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved agent ({error}).") from error
    finally:
        set_global_random(before)


def _rebuild(document: dict[str, Any], arrays: Any, custom: dict[str, Any]) -> Any:
    cls = Decoder(arrays, custom, None).named(document["class"])
    agent = object.__new__(cls)
    decode = Decoder(arrays, custom, agent)
    arguments = decode(document["arguments"])
    if "memory" in arguments:
        arguments["custom_model_objects"] = custom
    next(each for each in cls.__mro__ if each.__module__.startswith("kerasrl_fx.")).__init__(agent, **arguments)
    settings = decode(document["compile"])
    optimizers = settings["optimizers"]
    agent.compile(
        optimizers if len(optimizers) == 2 else optimizers[0], settings["metrics"], jit_compile=settings["jit"]
    )
    agent._last_states = decode(document["example"])
    agent._ensure_built(agent._last_states)
    for variable, value in zip(agent.variables(), decode(document["variables"]), strict=True):
        variable.assign(value)
    networks.refresh_normalizations(*agent.networks().values(), *agent._helpers)
    vars(agent).update(decode(document["state"]))
    return agent
