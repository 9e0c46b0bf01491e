"""One pass of all rules over a file, with the imports that they ask for and the advice that they leave."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import libcst as cst
from libcst import metadata

from kerasrl_fx.upgrade import names
from kerasrl_fx.upgrade.project import Project
from kerasrl_fx.upgrade.source import Source, imported, spelled

Node = TypeVar("Node", bound=cst.CSTNode)
Block = TypeVar("Block", cst.Module, cst.IndentedBlock)
_ANYTHING = cst.Module([])


class Edit:
    """What the rules share while they work on one file. Nodes given to it are the original ones."""

    def __init__(self, project: Project, source: Source) -> None:
        self.project, self.source = project, source
        self.old_gym, self.keras_2 = project.speaks_old_gym(source), project.asks_for_keras_2(source)
        self.advice: list[tuple[cst.CSTNode, str]] = []
        self.dropped: set[cst.CSTNode] = set()
        self.needed: dict[str, int] = {}  # import lines, and the first top-level statement that needs each
        self._tops = {statement: at for at, statement in enumerate(source.module.body)}

    def today(self, name: str) -> str:
        return names.today(name, self.old_gym, self.keras_2)

    def advise(self, node: cst.CSTNode, text: str) -> None:
        self.advice.append((node, text))

    def top(self, node: cst.CSTNode) -> int:
        """The number of the top-level statement that holds `node`."""
        while node not in self._tops:
            node = self.source.parents[node]
        return self._tops[node]  # type: ignore[index]

    def need(self, line: str, node: cst.CSTNode) -> None:
        self.needed[line] = min(self.top(node), self.needed.get(line, len(self._tops)))

    def spell(self, name: str, node: cst.CSTNode) -> str:
        """How to write `name` at `node`: through an import that the file has by then, or through a new one."""
        if "." not in name and name != "math":
            return name
        source, ways = self.source, []
        for statement in source.imports:
            if source.is_top_level(statement) and self.top(statement) < self.top(node):
                for _, local, meaning in imported(statement):
                    within = f"{name}.".startswith(f"{self.today(meaning)}.") and meaning != "kerasrl_fx"
                    if within and source.stands_for(local, node) == meaning:
                        ways.append(local + name.removeprefix(self.today(meaning)))
        if ways:
            return min(ways, key=len)
        module = next((each for each in (names.OLD_GYM, names.OLD_KERAS) if names.starts(each, name)), None)
        package, _, leaf = (module or name.split(".")[0]).rpartition(".")
        local = f"{leaf}_" if source.is_bound(leaf) else leaf
        line = f"from {package} import {leaf}" if package else f"import {leaf}"
        self.need(line if local == leaf else f"{line} as {local}", node)
        return local + name.removeprefix(module or leaf)

    def call(self, name: str, node: cst.CSTNode, *values: cst.BaseExpression | cst.Arg) -> cst.Call:
        arguments = [each if isinstance(each, cst.Arg) else cst.Arg(each) for each in values]
        return cst.Call(cst.parse_expression(self.spell(name, node)), arguments)


class Rule(cst.CSTTransformer):
    """A family of rewrites. Each looks things up on the original node, and changes the updated one."""

    def __init__(self, edit: Edit) -> None:
        super().__init__()
        self.edit, self.source = edit, edit.source


def code(node: cst.CSTNode) -> str:
    return _ANYTHING.code_for_node(node)


def has_comment(part: cst.Arg | cst.ImportAlias) -> bool:
    """A comment after an item belongs to its comma."""
    return isinstance(part.comma, cst.Comma) and "#" in code(part.comma)


def with_arguments(call: cst.Call, changes: Mapping[str, str | cst.Arg | None]) -> cst.Call:
    """`call` with each keyword in `changes` renamed, replaced by an argument, or removed."""
    kept = []
    for each in call.args:
        change = changes.get(spelled(each.keyword), each)
        if isinstance(change, str):
            kept.append(each.with_changes(keyword=cst.Name(change)))
        elif change is not None:
            kept.append(each.with_changes(keyword=change.keyword, value=change.value))
    if kept and len(kept) < len(call.args) and not has_comment(kept[-1]):
        last = call.args[-1]
        kept[-1] = kept[-1].with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    return call.with_changes(args=kept)


def keyword(name: str, value: cst.BaseExpression | str) -> cst.Arg:
    tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
    return cst.Arg(cst.parse_expression(value) if isinstance(value, str) else value, cst.Name(name), tight)


def with_another(call: cst.Call, new: cst.Arg) -> cst.Call:
    if not call.args:
        return call.with_changes(args=[new])
    last = call.args[-1]
    new = new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    plain = last.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=cst.SimpleWhitespace(""))
    return call.with_changes(args=[*call.args[:-1], plain, new])


class _Pass(cst.CSTTransformer):
    def __init__(self, edit: Edit, rules: Sequence[Rule]) -> None:
        super().__init__()
        self._edit, self._rules = edit, rules

    def on_leave(self, original_node: Node, updated_node: Node) -> Node:
        node: object = updated_node
        for rule in self._rules:
            if isinstance(node, type(original_node)):
                node = rule.on_leave(original_node, node)
        if original_node in self._edit.dropped:
            return cst.Pass()  # type: ignore[return-value]
        if isinstance(node, type(original_node)):
            node = super().on_leave(original_node, node)
        return node  # type: ignore[return-value]

    def leave_IndentedBlock(self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock) -> cst.BaseSuite:
        return self._tidied(original_node, updated_node, {})

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        added: dict[int, list[str]] = {}
        for line, user in sorted(self._edit.needed.items(), reverse=True):
            added.setdefault(self._place(line, user), []).append(line)
        return self._tidied(original_node, updated_node, added)

    def _place(self, line: str, user: int) -> int:
        """After the last import before its user, and so after any setting that TensorFlow's import reads."""
        body = self._edit.source.module.body
        if line == "import kerasrl_fx" and _is_import(body[user]):
            return user
        return next((at + 1 for at in reversed(range(user)) if _is_import(body[at])), user)

    def _tidied(self, original: Block, updated: Block, added: Mapping[int, list[str]]) -> Block:
        """Without the dropped lines, but with the comments above them, and with the new imports."""
        body: list[cst.BaseStatement] = []
        carried: list[cst.EmptyLine] = []
        for at, old in enumerate(original.body):
            new: cst.SimpleStatementLine | cst.BaseCompoundStatement = updated.body[at]  # type: ignore[assignment]
            above = [*carried, *new.leading_lines]
            for line in added.get(at, ()):
                blank = 1 if _is_import(old) and above and not above[0].comment else 0
                body.append(cst.parse_statement(line).with_changes(leading_lines=above[:blank]))
                above = above[blank:]
            if isinstance(old, cst.SimpleStatementLine) and self._edit.dropped.issuperset(old.body):
                carried = above
            else:
                body += _one_to_a_line(old, new.with_changes(leading_lines=above))
                carried = []
        return updated.with_changes(body=body, footer=[*carried, *updated.footer])


def _is_import(statement: cst.CSTNode) -> bool:
    return isinstance(statement, cst.SimpleStatementLine) and isinstance(statement.body[0], cst.Import | cst.ImportFrom)


def _one_to_a_line(old: cst.CSTNode, new: cst.BaseStatement) -> list[cst.BaseStatement]:
    """An import that was split in several."""
    if not (isinstance(old, cst.SimpleStatementLine) and isinstance(new, cst.SimpleStatementLine)):
        return [new]
    if len(old.body) > 1:
        return [new]
    return [new.with_changes(body=new.body[:1]), *(cst.SimpleStatementLine([each]) for each in new.body[1:])]


def rewrite(project: Project, path: Path, rules: Sequence[type[Rule]]) -> tuple[cst.Module, list[tuple[int, str]]]:
    """The upgraded module, and advice by its line numbers."""
    edit = Edit(project, source := project.sources[path])
    module = source.module.visit(_Pass(edit, [rule(edit) for rule in rules]))
    if not edit.advice:
        return module, []
    positions = metadata.MetadataWrapper(source.module, unsafe_skip_copy=True).resolve(metadata.PositionProvider)
    blocks = difflib.SequenceMatcher(None, source.module.code.split("\n"), module.code.split("\n")).get_opcodes()
    lines = {at: min(new + at - start, end - 1) for _, start, stop, new, end in blocks for at in range(start, stop)}
    return module, sorted({(lines[positions[node].start.line - 1] + 1, text) for node, text in edit.advice})
