"""A run's folder: it belongs to one set of settings and data, and keeps each fold as it finishes."""

import hashlib
import json
from pathlib import Path
from typing import Any

from kerasrl_fx.experiment.jobs import Done, Key
from kerasrl_fx.storage import PathLike, read_versioned, write_text

FORMAT_VERSION = 1
_OURS = ("results.json", "trades.csv", "history.parquet", "report.html", "settings.toml", "folds", "trials.json")


class RunFolder:
    def __init__(self, path: PathLike, identity: dict[str, Any]) -> None:
        self.path = Path(path)
        marker = self.path / "run.json"
        identity = json.loads(json.dumps(identity))
        if marker.exists():
            difference = _first_difference(
                read_versioned(marker.read_bytes(), FORMAT_VERSION, marker).get("identity"), identity
            )
            if difference:
                raise FileExistsError(
                    f"{path} holds a run with other settings or data ({difference}). Choose another folder."
                )
            return
        if self.path.is_file():
            raise FileExistsError(f"{path} is a file, not a folder.")
        for name in _OURS:
            if (self.path / name).exists():
                raise FileExistsError(
                    f"{path} already holds {name}, which would be overwritten. Choose another folder."
                )
        write_text(marker, json.dumps({"format_version": FORMAT_VERSION, "identity": identity}, indent=1))

    def _file(self, key: Key) -> Path:
        name, seed, day = key
        # A strategy's name can be any text, so it stays out of paths.
        return self.path / "folds" / f"{day}-{hashlib.sha256(name.encode()).hexdigest()[:12]}-{seed}.json"

    def get(self, key: Key) -> Done | None:
        file = self._file(key)
        if not file.exists():
            return None
        return Done(**read_versioned(file.read_bytes(), FORMAT_VERSION, file)["fold"] | {"key": key})

    def put(self, done: Done) -> None:
        """A failed fold is not kept, so the next run tries it again."""
        if done.error is None:
            document = {"format_version": FORMAT_VERSION, "fold": vars(done)}
            write_text(self._file(done.key), json.dumps(document, separators=(",", ":")))


def _first_difference(stored: Any, given: Any, place: str = "") -> str | None:
    if isinstance(stored, dict) and isinstance(given, dict):
        found = (_first_difference(stored.get(key), given.get(key), f"{place}.{key}") for key in stored | given)
        return next((each for each in found if each), None)
    return None if stored == given else f"{place[1:]} was {str(stored)[:80]}, and is now {str(given)[:80]}"
