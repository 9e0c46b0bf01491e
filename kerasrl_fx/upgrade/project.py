"""What the files say together: which API of gym they speak, which Keras they ask for, and their environments."""

from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cached_property
from pathlib import Path

import libcst as cst

from kerasrl_fx.upgrade import names
from kerasrl_fx.upgrade.source import Source, argument, method, spelled


class Sign(Enum):
    """What shows a file's API, most telling first. A wrapper from the new API to the old shows both."""

    TAKES_FIVE = "new, from how it reads answers"
    TAKES_FOUR = "old, from how it reads answers"
    CALLS_OLD = "old, from what it calls"
    GIVES_FIVE = "new, from its arguments or its own answers"
    GIVES_FOUR = "old, from its own answers"


def is_named_env(node: cst.CSTNode) -> bool:
    return "env" in spelled(node).removesuffix(".unwrapped").rpartition(".")[2].lower()


def _signs(source: Source) -> Iterator[Sign]:
    for assignment in source.all(cst.Assign):
        target = assignment.targets[0].target
        parts = target.elements if isinstance(target, cst.Tuple | cst.List) else ()
        if not parts or not all(isinstance(each, cst.Element) for each in parts):
            continue
        called = {method(each) for each in (assignment.value, *source.origins(assignment.value))}
        if "step" in called and len(parts) in (4, 5):
            yield Sign.TAKES_FIVE if len(parts) == 5 else Sign.TAKES_FOUR
        elif "reset" in called and len(parts) == 2 and "return_info" not in source.module.code_for_node(assignment):
            with_info = spelled(parts[1].value).strip("_") in ("", "info", "infos")
            yield Sign.TAKES_FIVE if with_info else Sign.GIVES_FIVE  # an old observation may be a pair too
    for call in source.all(cst.Call):
        name, on_env = method(call), isinstance(call.func, cst.Attribute) and is_named_env(call.func.value)
        if on_env and name == "reset" and isinstance(source.parents[call], cst.Subscript):
            yield Sign.TAKES_FIVE
        if on_env and (name == "seed" or (name == "render" and argument(call, "mode", 0))):
            yield Sign.CALLS_OLD
        if argument(call, "render_mode") or (name == "reset" and argument(call, "seed")):
            yield Sign.GIVES_FIVE
    for answer in source.all(cst.Return):
        function = source.around(answer, cst.FunctionDef)
        if function and function.name.value in ("step", "_step") and isinstance(answer.value, cst.Tuple):
            yield from {4: [Sign.GIVES_FOUR], 5: [Sign.GIVES_FIVE]}.get(len(answer.value.elements), [])
    if source.first_import(names.OLD_GYM):
        yield Sign.CALLS_OLD


class Project:
    """The files that are upgraded together."""

    def __init__(self, modules: Mapping[Path, cst.Module]) -> None:
        self.sources = {path: Source(module, _Neighbours(self, path)) for path, module in modules.items()}
        self.signs = {
            source: min(_signs(source), key=list(Sign).index, default=None) for source in self.sources.values()
        }
        self.imports_atari = any(source.first_import("ale_py") for source in self.signs)
        self.uses_keras_rl = any(source.first_import(names.KERAS_RL) for source in self.signs)

    def speaks_old_gym(self, source: Source) -> bool:
        """A file that shows neither API follows the others, and keras-rl itself spoke the old one."""
        signs = {self.signs[source]} if self.signs[source] else set(self.signs.values())
        old = {sign not in (Sign.TAKES_FIVE, Sign.GIVES_FIVE) for sign in signs if sign}
        if len(old) == 2:
            return source.first_import(names.KERAS_RL) is not None
        return old.pop() if old else self.uses_keras_rl

    def asks_for_keras_2(self, source: Source) -> bool:
        """Whether it, or a module of the project that it imports, turns tf-keras on."""
        imported = {part for name, _ in source.taken for part in name.split(".")}
        return any(each is source or path.stem in imported for path, each in self._turning_on_keras_2.items())

    @cached_property
    def _turning_on_keras_2(self) -> dict[Path, Source]:
        return {
            path: source
            for path, source in self.sources.items()
            if any("TF_USE_LEGACY_KERAS" in text.value for text in source.all(cst.SimpleString))
        }

    @cached_property
    def environments(self) -> dict[cst.ClassDef, str]:
        """The classes that extend one of gym's, directly or not, with their names."""
        bases = {
            each: [source.name(base.value) or spelled(base.value) for base in each.bases]
            for source in self.signs
            for each in source.all(cst.ClassDef)
        }
        found: dict[cst.ClassDef, str] = {}
        while more := [
            each
            for each in bases.keys() - found.keys()
            for base in bases[each]
            if names.starts(rf"gym(nasium)?(?!\.spaces|\.Space)|rl\.core\.Env|{names.OLD_GYM}", base)
            or base.rpartition(".")[2] in found.values()
        ]:
            found |= {each: each.name.value for each in more}
        return found

    def family(self, environment: cst.ClassDef) -> list[cst.ClassDef]:
        """It, and the project's environments that it extends."""
        members = [environment]
        for member in members:
            bases = {spelled(base.value).rpartition(".")[2] for base in member.bases}
            members += [each for each, name in self.environments.items() if name in bases and each not in members]
        return members


class _Neighbours:
    """Finds the file that an import in `path` means: beside it, or below a folder above it."""

    def __init__(self, project: Project, path: Path) -> None:
        self._project, self._path = project, path

    def __call__(self, module: str) -> Source | None:
        stems = [folder.joinpath(*module.split(".")) for folder in self._path.parents] if module.strip(".") else []
        files = [file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py") if file != self._path]
        return next(filter(None, map(self._project.sources.get, files)), None)
