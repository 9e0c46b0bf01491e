"""Finding the files, upgrading them together, and writing all or none."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import libcst as cst

from kerasrl_fx.storage.files import PathLike, atomic_path
from kerasrl_fx.upgrade.documents import Notebook, Script
from kerasrl_fx.upgrade.editing import rewrite
from kerasrl_fx.upgrade.project import Project
from kerasrl_fx.upgrade.report import Note, Report
from kerasrl_fx.upgrade.rules import RULES

_MAY_MATTER = re.compile(rb"keras|tensorflow|gym|numpy|\brl\b|[Ee]nv|import +\*|\blr\b")
_INSTALLED = ("site-packages", "node_modules", "__pycache__")


def upgrade(paths: Iterable[PathLike], write: bool = False) -> Report:
    """Upgrade scripts, notebooks and folders of them. Only with `write` is any file changed.

    Give a project's files together: what one says about gym's API or a shared import explains the others.
    """
    report, documents = Report(), dict[Path, Script | Notebook]()
    for path in {path.resolve(): path for given in paths for path in _find(Path(given), report)}.values():
        report.examined += 1
        try:
            if _MAY_MATTER.search(data := path.read_bytes()):
                documents[path] = Notebook(data) if path.suffix == ".ipynb" else Script(data)
        except cst.ParserSyntaxError as error:
            _fail(report, path, "this is not Python 3. Mend it, and upgrade again.", str(error.raw_line))
        except (OSError, ValueError, SyntaxError, LookupError) as error:
            _fail(report, path, f"cannot be read: {error}.")
    project, contents = Project({path: document.module for path, document in documents.items()}), {}
    for path, document in documents.items():
        try:
            module, advice = rewrite(project, path, RULES)
        except RecursionError:
            _fail(report, path, "an expression is nested too deeply. Split it, and upgrade again.")
            continue
        found = [*document.problems, *((document.place(module, line), text) for line, text in advice)]
        report.notes += [Note(path, place, text) for place, text in found]
        if diff := document.diff(module, str(path)):
            report.diffs[path], contents[path] = diff, document.encode(module)
    if write:
        _write(contents, report)
    return report


def _fail(report: Report, path: Path, advice: str, place: str = "") -> None:
    report.failed = True
    report.notes.append(Note(path, place, advice))


def _find(path: Path, report: Report) -> Iterator[Path]:
    """Links, hidden folders and installed packages are left out, unless they are named."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if not path.is_dir():
        yield path
    elif path.name == "rl" and (path / "core.py").exists() and (path / "agents" / "dqn.py").exists():
        advice = "this copy of keras-rl hides the installed one, and does not run on today's Keras. Move it away."
        report.notes.append(Note(path, "", advice))
    elif not os.access(path, os.R_OK | os.X_OK):
        _fail(report, path, "cannot be read.")
    else:
        for child in sorted(path.iterdir()):
            if child.is_symlink() or child.name.startswith(".") or child.name in _INSTALLED:
                continue
            if child.is_dir():
                if not any(os.path.exists(child / mark) for mark in ("pyvenv.cfg", "conda-meta")):
                    yield from _find(child, report)
            elif child.suffix in (".py", ".ipynb") and child.is_file():
                yield child


def _write(contents: dict[Path, bytes], report: Report) -> None:
    """No file is replaced until every new one is on disk."""
    try:
        with ExitStack() as pending:
            for path, data in contents.items():
                if not os.access(path, os.W_OK):
                    raise PermissionError("it is read-only")
                scratch = pending.enter_context(atomic_path(path.resolve()))
                scratch.touch()
                shutil.copymode(path, scratch)  # first, so that a private file is never open to others
                scratch.write_bytes(data)
        report.written = True
    except OSError as error:
        _fail(report, path, f"cannot be written: {error}.")
