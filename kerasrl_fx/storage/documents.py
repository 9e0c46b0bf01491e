"""JSON documents that carry their format's version and a checksum, so that damage never goes unnoticed."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

from kerasrl_fx.storage.files import PathLike, read_versioned, write_text
from kerasrl_fx.storage.kinds import Stored

FORMAT_VERSION = 2


def write_document(path: PathLike, content: Mapping[str, object], indent: int | None = 1) -> None:
    document = {"format_version": FORMAT_VERSION, **content}
    separators = (",", ": " if indent else ":")
    write_text(path, json.dumps(document | {"checksum": _checksum(document)}, indent=indent, separators=separators))


def read_document(path: PathLike) -> Stored:
    """Version 1 had no checksum. The caller migrates what else has changed."""
    document = read_versioned(Path(path).read_bytes(), FORMAT_VERSION, path)
    stored = document.pop("checksum", None)
    if (stored is not None or document["format_version"] > 1) and stored != _checksum(document):
        raise ValueError(f"{path} is damaged: it has changed since it was written.")
    return document


def file_checksum(path: PathLike) -> int:
    checksum = 0
    with Path(path).open("rb") as file:
        while block := file.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _checksum(document: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps(document).encode())
