"""An object in one file: a zip of a JSON manifest and NumPy arrays."""

import json
import random
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kerasrl_fx.storage.codec import Decoder, Encoder, Node
from kerasrl_fx.storage.files import PathLike, atomic_path, read_versioned
from kerasrl_fx.storage.version1 import Version1Decoder

FORMAT_VERSION = 2
_MANIFEST = "agent.json"
# We write without compression, so these only bound a file that something else has packed.
_MOST_GROWTH, _MOST_MANIFEST_GROWTH = 2**29, 2**24
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, EOFError, OSError, NotImplementedError, RecursionError)


def save(path: PathLike, value: object) -> None:
    """Write a tree of storable objects, plain data, arrays and users' named functions and objects."""
    encode = Encoder()
    root = encode(value)
    manifest = {
        "format_version": FORMAT_VERSION,
        "needs_agents": encode.needs_agents,
        "custom_objects": sorted(encode.custom_names),
        "root": root,
    }
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for number, array in enumerate(encode.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: PathLike, custom_objects: Mapping[str, object] | None = None) -> Any:
    """What `save` wrote, in this release or an earlier one. The modules of its classes must have been imported."""
    before = np.random.get_state(), random.getstate()  # building networks draws from them
    try:
        with _opened(path) as (archive, manifest):
            decoder = Version1Decoder if manifest["format_version"] == 1 else Decoder
            decode = decoder(lambda n: np.load(archive.open(f"{n}.npy"), allow_pickle=False), custom_objects or {})
            if missing := [name for name in manifest["custom_objects"] if name not in decode.custom_objects]:
                example = ", ".join(f'"{name}": {name}' for name in missing)
                raise ValueError(
                    f"{path} uses your own code, which is stored by name only. Pass custom_objects={{{example}}}."
                )
            return decode.root(manifest)
    finally:
        np.random.set_state(before[0])
        random.setstate(before[1])


def needs_agents(path: PathLike) -> bool:
    """Whether the file holds Keras or keras-rl objects, so that `kerasrl_fx.agents` must be imported to load it."""
    with _opened(path) as (_, manifest):
        return bool(manifest.get("needs_agents", True))  # version 1 held nothing but agents


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[zipfile.ZipFile, Node]]:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no saved agent at {path}.")
    size = Path(path).stat().st_size
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > size + _MOST_GROWTH or archive.getinfo(_MANIFEST).file_size > size + _MOST_MANIFEST_GROWTH:
                raise ValueError(
                    f"{path} is {size / 1e6:,.1f} MB but would unpack to {unpacked / 1e6:,.0f} MB, which is past the "
                    "limit. kerasrl_fx writes its files without compression."
                )
            yield archive, read_versioned(archive.read(_MANIFEST), FORMAT_VERSION, path)
    except MemoryError as error:
        raise ValueError(f"{path} holds more than fits in memory ({error}).") from error
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged, or is not a saved agent ({error}).") from error
