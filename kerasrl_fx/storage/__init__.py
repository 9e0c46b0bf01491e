"""Files that are written whole or not at all, and archives of objects (docs/formats.md). No TensorFlow, no pickle."""

from kerasrl_fx.storage.archive import load, needs_agents, save
from kerasrl_fx.storage.files import PathLike, as_text, atomic_path, read_versioned, refuse_existing, write_text
from kerasrl_fx.storage.kinds import Stored, storable

__all__ = [
    "PathLike",
    "Stored",
    "as_text",
    "atomic_path",
    "load",
    "needs_agents",
    "read_versioned",
    "refuse_existing",
    "save",
    "storable",
    "write_text",
]
