"""Finds the tables behind paths, folders and archives."""

import errno
import gzip
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from kerasrl_fx.storage import PathLike, as_text

# Twenty-five years of minute bars take 0.6 to 2.5 GB, depending on layout and encoding.
MAX_BYTES = 4 * 10**9
_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
_DAMAGE: Any = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_UNREADABLE = (".xlsx", ".xls", ".ods", ".bz2", ".xz", ".zst", ".7z", ".rar", ".hst")  # never skipped in silence


def contents(paths: Iterable[PathLike]) -> Iterator[tuple[str, bytes]]:
    """Each table's name and bytes, once their total size is known to be within the limit."""
    files = [named for path in paths for named in _files(Path(path).expanduser())]
    if not files:
        raise ValueError("No files were given.")
    tables = [table for name, file in files for table in _tables_in(name, file)]
    size = sum(table.size for table in tables)
    if size > MAX_BYTES:
        raise ValueError(
            f"{files[0][0]}: the input unpacks to {size / 1e9:.1f} GB, past the size limit of {MAX_BYTES / 1e9:g} GB."
        )
    for table in tables:
        yield as_text(table.name), table.read()


class _Table(NamedTuple):
    name: str
    size: int  # unpacked
    read: Callable[[], bytes]


def _tables_in(name: str, file: Path) -> list[_Table]:
    suffix = file.suffix.lower()
    if suffix in _UNREADABLE:
        raise ValueError(f"{name}: {suffix} files cannot be read. Save or unpack it as CSV.")
    if suffix == ".gz":
        with file.open("rb") as stream:
            stream.seek(max(0, file.stat().st_size - 4))
            # A cut file ends in any number, but deflating never does better than 1,032 to 1.
            size = min(int.from_bytes(stream.read(), "little"), 1032 * file.stat().st_size)
        return [_Table(name, size, partial(_gunzip, file, size))]
    if _is_zip(file):
        return [
            _Table(f"{name}/{each.filename}", each.file_size, partial(_unzip, file, each)) for each in _members(file)
        ]
    return [_Table(name, file.stat().st_size, file.read_bytes)]


@contextmanager
def _unpacking(file: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{file.name} is a truncated, damaged or encrypted archive ({error}).") from error


def _gunzip(file: Path, size: int) -> bytes:
    with _unpacking(file), gzip.open(file) as stream:
        data: bytes = stream.read(size + 1)
        if len(data) != size:
            raise OSError("it is not as long as it says")
    return data


def _unzip(file: Path, member: zipfile.ZipInfo) -> bytes:
    with _unpacking(file), zipfile.ZipFile(file) as archive:
        return archive.read(member)


def _files(path: Path) -> list[tuple[str, Path]]:
    """Each file with its name. Inside a folder that holds the way to it, which may name the pair."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if not path.is_dir():
        return [(path.name, path)]
    inside = [each.relative_to(path).as_posix() for each in path.rglob("*") if each.is_file()]
    names = _wanted(inside, (*_TABLES, ".zip", ".gz", *_UNREADABLE), reports="dat_*.txt")
    if not names:
        raise ValueError(f"The folder {path} holds no CSV, text, Parquet or zip files.")
    return [(f"{path.resolve().name}/{name}", path / name) for name in names]


def _wanted(names: list[str], suffixes: tuple[str, ...], reports: str) -> list[str]:
    """A name that matches `reports` and stands beside a CSV file is HistData's status report."""
    paths = {name: PurePosixPath(name.lower()) for name in names}
    every = set(paths.values())
    return sorted(
        name
        for name, path in paths.items()
        if path.suffix in suffixes
        and not path.name.startswith("readme")
        and not any(part.startswith((".", "~$", "__macosx")) for part in path.parts)
        and not (path.match(reports) and path.with_suffix(".csv") in every)
    )


def _is_zip(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix.lower() == ".zip" or stream.read(4) == b"PK\x03\x04"


def _members(file: Path) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [archive.getinfo(name) for name in _wanted(archive.namelist(), _TABLES, reports="*.txt")]
    except (zipfile.BadZipFile, OSError) as error:
        raise ValueError(f"{file.name} is a truncated or damaged zip archive. Download it again.") from error
    if not members:
        raise ValueError(f"{file.name} holds no CSV, text or Parquet file. Save a spreadsheet as CSV first.")
    return members
