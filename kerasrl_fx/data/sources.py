"""Finds the tables behind paths, folders and zip archives."""

import errno
import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from isal import isal_zlib

from kerasrl_fx.storage import PathLike, as_text

# Twenty-five years of minute bars take 0.6 to 2.5 GB, depending on layout and encoding.
MAX_BYTES = 4 * 10**9
_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
_DAMAGE: Any = (zipfile.BadZipFile, isal_zlib.error, EOFError, RuntimeError, OSError)


def contents(paths: Iterable[PathLike]) -> Iterator[tuple[str, bytes]]:
    """Each table's name and bytes, once their total size is known to be within the limit."""
    files = [file for path in paths for file in _files(Path(path).expanduser())]
    if not files:
        raise ValueError("No files were given.")
    members = {file: _members(file) if _is_zip(file) else None for file in files}
    size = sum(
        file.stat().st_size if inside is None else sum(each.file_size for each in inside)
        for file, inside in members.items()
    )
    if size > MAX_BYTES:
        raise ValueError(
            f"{files[0].name}: the input unpacks to {size / 1e9:.1f} GB, past the size limit of {MAX_BYTES / 1e9:g} GB."
        )
    for file, inside in members.items():
        if inside is None:
            yield as_text(file.name), file.read_bytes()
        for member in inside or ():
            try:
                data = _unpack(file, member)
            except _DAMAGE as error:
                raise ValueError(f"{file.name} is a truncated, damaged or encrypted archive ({error}).") from error
            yield as_text(f"{file.name}/{member.filename}"), data


def _unpack(file: Path, member: zipfile.ZipInfo) -> bytes:
    # zlib's inflating and checksum would take half of the whole read, so ISA-L does both.
    with zipfile.ZipFile(file) as archive, archive.open(member) as stream:
        vars(stream)["_expected_crc"] = None
        if member.compress_type == zipfile.ZIP_DEFLATED:
            vars(stream)["_decompressor"] = isal_zlib.decompressobj(-15)
        data = stream.read(member.file_size + 1)
    if isal_zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile(f"the checksum of {member.filename} is wrong")
    return data


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if not path.is_dir():
        return [path]
    names = _tables(
        [each.relative_to(path).as_posix() for each in path.rglob("*") if each.is_file()], (*_TABLES, ".zip")
    )
    if not names:
        raise ValueError(f"The folder {path} holds no CSV, text, Parquet or zip files.")
    return [path / name for name in names]


def _tables(names: list[str], suffixes: tuple[str, ...]) -> list[str]:
    paths = {name: PurePosixPath(name.lower()) for name in names}
    every = set(paths.values())
    return sorted(
        name
        for name, path in paths.items()
        if path.suffix in suffixes
        and not path.name.startswith("readme")
        and not any(part.startswith((".", "__macosx")) for part in path.parts)
        and not (path.suffix == ".txt" and path.with_suffix(".csv") in every)  # HistData's status report
    )


def _is_zip(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix.lower() == ".zip" or stream.read(4) == b"PK\x03\x04"


def _members(file: Path) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [archive.getinfo(name) for name in _tables(archive.namelist(), _TABLES)]
    except (zipfile.BadZipFile, OSError) as error:
        raise ValueError(f"{file.name} is a truncated or damaged zip archive. Download it again.") from error
    if not members:
        raise ValueError(f"{file.name} holds no CSV, text or Parquet file. Save a spreadsheet as CSV first.")
    return members
