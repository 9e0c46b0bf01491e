"""Scripts and notebooks as one module each, and back into bytes that differ only where the code does."""

import ast
import difflib
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import libcst as cst

_BREAK, _HIDDEN = "__cell__", "__magic_{}__"  # statements that stand for the start of a cell, and for IPython's lines
_IPYTHON = re.compile(r"\s*([%!?]|[\w, .]+=\s*[%!]|[\w.]+\?+\s*$|(pip3?|conda|cd|ls|mkdir|cat|rm|cp|mv) +[^\s=(])")
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!(time|timeit|capture|prun)\b)")
_OLD_INSTALL = re.compile(r"\binstall\b.*\b(keras-rl(?!2)|(tensorflow(-gpu)?|keras|numpy|protobuf) *[=<]=)", re.I)
_GAP = re.compile(r"[\s,:]*")


class Script:
    """`module` is its code, and `problems` what reading it brought up, by place."""

    def __init__(self, data: bytes) -> None:
        self.module = cst.parse_module(data)
        self.problems: list[tuple[str, str]] = []
        if self.module.bytes != data:
            raise ValueError(
                "rewriting would not keep its bytes as they are. Save it again as UTF-8, with LF or CRLF line endings"
            )

    def encode(self, module: cst.Module) -> bytes:
        return module.bytes

    def diff(self, module: cst.Module, name: str) -> str:
        return _diff(self.module.code, module.code, name)

    def place(self, module: cst.Module, line: int) -> str:
        return str(line)


@dataclass
class _Cell:
    number: int
    span: slice  # of its source in the notebook's text
    source: str
    hidden: list[str] = field(default_factory=list)

    def as_python(self) -> str:
        """Only lines that Python rejects are IPython's, so strings and continued expressions are safe."""
        lines = re.findall(r"[^\n]*\n", self.source + "\n")
        while True:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    ast.parse("".join(lines))
                return "".join(lines)
            except SyntaxError as error:
                at = min(error.lineno or 1, len(lines)) - 1
                while at and lines[at - 1].endswith("\\\n") and not _IPYTHON.match(lines[at]):
                    at -= 1
                if not _IPYTHON.match(lines[at]):
                    raise
            for each in range(at, len(lines)):
                indent = lines[at][: -len(lines[at].lstrip())]
                self.hidden.append(lines[each])
                lines[each] = indent + _HIDDEN.format(len(self.hidden) - 1) + "\n"
                if not self.hidden[-1].rstrip().endswith("\\"):
                    break

    def from_python(self, code: str) -> str:
        marker = r"(?m)^[ \t]*" + _HIDDEN.format(r"(\d+)") + "\n"
        return re.sub(marker, lambda found: self.hidden[int(found[1])], code).removesuffix("\n")


class Notebook:
    """Its Python cells in order, so that one cell's imports explain the next one's names."""

    def __init__(self, data: bytes) -> None:
        self._text = text = data.decode()
        self._cells: list[_Cell] = []
        self.problems: list[tuple[str, str]] = []
        document, code = json.loads(text.removeprefix("\ufeff")), ""
        cells = document.get("cells") if isinstance(document, dict) else None
        if not isinstance(cells, list) or not all(isinstance(each, dict) for each in cells):
            raise ValueError("it is not a notebook in format 4. Open it in Jupyter, and save it again")
        in_python = document.get("metadata", {}).get("kernelspec", {}).get("language", "python").startswith("python")
        spans = _items(text, _members(text, text.index("{"))["cells"].start) if in_python else ()
        for number, (content, span) in enumerate(zip(cells, spans, strict=False), 1):
            source = "".join(content.get("source", ""))
            if content["cell_type"] != "code" or not source or _OTHER_LANGUAGE.match(source):
                continue
            cell = _Cell(number, _members(text, span.start)["source"], source)
            try:
                code += f"{_BREAK}\n{cell.as_python()}"
            except SyntaxError as error:
                advice = "this cell is not Python 3, and is left as it is. Mend it, and upgrade again."
                self.problems.append((f"cell {number}:{error.lineno}", advice))
                continue
            self._cells.append(cell)
            for line, written in enumerate(source.split("\n"), 1):
                if f"{written}\n" in cell.hidden and _OLD_INSTALL.search(written):
                    advice = "this would install old releases over today's. Install kerasrl-fx instead."
                    self.problems.append((f"cell {number}:{line}", advice))
        self.module = cst.parse_module(code)

    def _changes(self, module: cst.Module) -> Iterator[tuple[_Cell, str]]:
        for cell, code in zip(self._cells, re.split(f"(?m)^{_BREAK}\n", module.code)[1:], strict=True):
            if (source := cell.from_python(code)) != cell.source:
                yield cell, source

    def encode(self, module: cst.Module) -> bytes:
        pieces, done = list[str](), 0
        for cell, source in self._changes(module):
            pieces += self._text[done : cell.span.start], _written_like(self._text[cell.span], source)
            done = cell.span.stop
        return "".join([*pieces, self._text[done:]]).encode()

    def diff(self, module: cst.Module, name: str) -> str:
        return "".join(_diff(cell.source, new, f"{name}:cell {cell.number}") for cell, new in self._changes(module))

    def place(self, module: cst.Module, line: int) -> str:
        breaks = [at for at, text in enumerate(module.code.split("\n")[:line], 1) if text == _BREAK]
        return f"cell {self._cells[len(breaks) - 1].number}:{line - breaks[-1]}"


def _items(text: str, start: int) -> Iterator[slice]:
    """Where the values of the JSON array at `start` are, or an object's keys and values in turn."""
    end, decoder = start + 1, json.JSONDecoder()
    while (gap := _GAP.match(text, end)) and text[gap.end()] not in "]}":
        end = decoder.raw_decode(text, gap.end())[1]
        yield slice(gap.end(), end)


def _members(text: str, start: int) -> dict[str, slice]:
    spans = list(_items(text, start))
    return {json.loads(text[key]): value for key, value in zip(spans[::2], spans[1::2], strict=True)}


def _written_like(old: str, source: str) -> str:
    """`source` as JSON in the layout of `old`: a string, or a list of lines."""
    if old[0] == '"':
        return json.dumps(source, ensure_ascii=old.isascii())
    opening, closing = old[: old.index('"')], old[old.rindex('"') + 1 :]
    lines = [json.dumps(line, ensure_ascii=old.isascii()) for line in re.findall(r"[^\n]*\n|[^\n]+", source)]
    return opening + f",{opening[1:]}".join(lines) + closing


def _diff(before: str, after: str, name: str) -> str:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), name, name, lineterm="")
    return "".join(f"{line}\n" for line in lines)
