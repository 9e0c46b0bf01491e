"""One file's code, and what its names stand for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node

from kerasrl_fx.upgrade import names

Key = TypeVar("Key")
Node = TypeVar("Node", bound=cst.CSTNode)


def spelled(node: cst.CSTNode | None) -> str:
    """A dotted name as it is written. Any other expression gives ""."""
    if isinstance(node, cst.Attribute):
        return (owner := spelled(node.value)) and f"{owner}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


def method(node: cst.CSTNode) -> str:
    """The name of the method that `node` calls, if it does."""
    return node.func.attr.value if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) else ""


def argument(call: cst.Call, keyword: str, position: int | None = None) -> cst.Arg | None:
    named = [each for each in call.args if spelled(each.keyword) == keyword]
    placed = [each for at, each in enumerate(call.args) if at == position and not each.keyword and not each.star]
    return next(iter(named + placed), None)


def module_of(statement: cst.ImportFrom) -> str:
    return "." * len(statement.relative) + spelled(statement.module)


def imported(statement: cst.Import | cst.ImportFrom) -> Iterator[tuple[cst.ImportAlias, str, str]]:
    """Each of its parts, the local name that it binds, and what that name stands for."""
    for alias in () if isinstance(statement.names, cst.ImportStar) else statement.names:
        name, local = alias.evaluated_name, alias.evaluated_alias
        if isinstance(statement, cst.ImportFrom):
            yield alias, local or name, f"{module_of(statement)}.{name}"
        else:
            yield (alias, local, name) if local else (alias, name.split(".")[0], name.split(".")[0])


class Source:
    """`neighbour(module)` gives another file of the project, through which imports are followed."""

    def __init__(self, module: cst.Module, neighbour: Callable[[str], "Source | None"]) -> None:
        self.module, self._neighbour = module, neighbour
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self._order: dict[cst.CSTNode, int] = {}
        self._kinds: dict[type, list[Any]] = defaultdict(list)
        self._following: set[tuple[metadata.Scope, str]] = set()
        waiting: list[cst.CSTNode] = [module]
        while waiting:
            node = waiting.pop()
            self._order[node] = len(self._order)
            self._kinds[type(node)].append(node)
            self.parents |= dict.fromkeys(children := node.children, node)
            waiting += reversed(children)

    @cached_property
    def _scopes(self) -> dict[cst.CSTNode, metadata.Scope]:
        found = metadata.MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(metadata.ScopeProvider)
        return {node: scope for node, scope in found.items() if scope is not None}

    def all(self, kind: type[Node]) -> list[Node]:
        return self._kinds[kind]

    def around(self, node: cst.CSTNode, kind: type[Node]) -> Node | None:
        """The nearest node of this kind that holds `node`."""
        while node in self.parents:
            if isinstance(node := self.parents[node], kind):
                return node
        return None

    @cached_property
    def imports(self) -> list[cst.Import | cst.ImportFrom]:
        statements: list[cst.Import | cst.ImportFrom] = [*self.all(cst.Import), *self.all(cst.ImportFrom)]
        return sorted(statements, key=self._order.__getitem__)

    @cached_property
    def _stars(self) -> list[str]:
        return [module_of(each) for each in self.all(cst.ImportFrom) if isinstance(each.names, cst.ImportStar)]

    def first_import(self, pattern: str) -> cst.Import | cst.ImportFrom | None:
        return next((statement for name, statement in self.taken if names.starts(pattern, name)), None)

    @cached_property
    def taken(self) -> list[tuple[str, cst.Import | cst.ImportFrom]]:
        """The full name of everything that it imports, in order, with the statement."""
        found: list[tuple[str, cst.Import | cst.ImportFrom]] = []
        for each in self.imports:
            if isinstance(each, cst.Import):
                found += [(alias.evaluated_name, each) for alias in each.names]
            else:
                found += [(name, each) for _, _, name in imported(each)] or [(module_of(each), each)]
        return found

    def is_used(self, statement: cst.CSTNode, local: str) -> bool:
        return any(each.references for each in self._scopes[statement][local])

    def is_bound(self, local: str) -> bool:
        return local in self._bound

    @cached_property
    def _bound(self) -> set[str]:
        return {each.name for scope in set(self._scopes.values()) for each in scope.assignments}

    def is_top_level(self, statement: cst.BaseSmallStatement) -> bool:
        return self.parents[self.parents[statement]] is self.module

    def is_unbound(self, statement: cst.BaseSmallStatement, local: str) -> bool:
        """Whether `statement` is at the top level, where nothing before it can have bound `local`."""
        if not self.is_top_level(statement) or self._stars or self.all(cst.Global):
            return False
        return all(
            self._order[each] > self._order[statement] for each in self._bindings(self._scopes[statement], local)
        )

    def name(self, node: cst.CSTNode) -> str:
        """What a dotted name stands for, in its plainest spelling, through imports and aliases. Else ""."""
        return names.plain(self.written(node, aliases=True))

    def written(self, node: cst.CSTNode, aliases: bool = False) -> str:
        """What a dotted name stands for, as the imports spell it."""
        root, dot, rest = spelled(node).partition(".")
        found = self._lookup(self._scopes[node], root, self._order[node], aliases) if node in self._scopes else ""
        return found and found + dot + rest

    def stands_for(self, local: str, node: cst.CSTNode) -> str:
        """What `local` would stand for, were it written at `node`."""
        return self._lookup(self._scopes[node], local, self._order[node], aliases=False)

    def _lookup(self, scope: metadata.Scope, local: str, at: float, aliases: bool) -> str:
        if not local or (scope, local) in self._following:
            return ""
        self._following.add((scope, local))
        try:
            bindings = self._bindings(scope, local)
            if not bindings:
                return next(filter(None, (self._starred(module, local) for module in reversed(self._stars))), "")
            usual = [each for each in bindings if not self.around(each, cst.ExceptHandler)] or bindings
            binding = ([each for each in usual if self._order[each] < at] or usual)[-1]
            if isinstance(binding, cst.Import | cst.ImportFrom):
                name = next((name for _, bound, name in imported(binding) if bound == local), "")
                module, _, leaf = name.rpartition(".")
                return (aliases and self._exported(module, leaf)) or name
            value = self._assigned(binding)
            return self.written(value, aliases) if aliases and value else ""
        finally:
            self._following.remove((scope, local))

    def _bindings(self, scope: metadata.Scope, local: str) -> list[cst.CSTNode]:
        nodes = [each.node for each in scope[local] if isinstance(each, metadata.Assignment)]
        return sorted(nodes, key=self._order.__getitem__)

    def _exported(self, module: str, local: str) -> str:
        other = self._neighbour(module)
        return other._lookup(other._scopes[other.module], local, float("inf"), True) if other else ""

    def _starred(self, module: str, local: str) -> str:
        known = re.fullmatch(names.STARRED.get(names.plain(module), ""), local)
        return f"{module}.{local}" if known else self._exported(module, local)

    def _assigned(self, target: cst.CSTNode) -> cst.BaseExpression | None:
        parent = self.parents[target]
        if isinstance(parent, cst.Element) and isinstance(targets := self.parents[parent], cst.Tuple):
            values = self._assigned(targets)
            paired = values.elements if isinstance(values, cst.Tuple) else ()
            return paired[targets.elements.index(parent)].value if len(paired) == len(targets.elements) else None
        statement = self.parents[parent] if isinstance(parent, cst.AssignTarget) else parent
        return statement.value if isinstance(statement, cst.Assign | cst.AnnAssign) else None

    def origins(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        """The expressions that its value may come from, through this file's variables and functions."""
        found, seen, waiting = [], set(), [node]
        while waiting:
            if (node := waiting.pop()) not in seen:
                seen.add(node)
                earlier = self._earlier(node)
                waiting += earlier
                found += [] if earlier else [node]
        return found

    def made_by(self, node: cst.BaseExpression) -> list[str]:
        """For each of its origins, what is called there: its full name, else its name as written, else ""."""
        calls = [each.func if isinstance(each, cst.Call) else None for each in self.origins(node)]
        return [self.name(each) or get_full_name_for_node(each) or "" if each else "" for each in calls]

    def _earlier(self, node: cst.BaseExpression) -> Sequence[cst.BaseExpression]:
        if isinstance(node, cst.Call):
            return self._returned.get(spelled(node.func).removeprefix("self."), [])
        if isinstance(node, cst.IfExp):
            return [node.body, node.orelse]
        if isinstance(node, cst.Attribute):
            return self._attributes.get((self.around(node, cst.ClassDef), spelled(node)), [])
        if not isinstance(node, cst.Name) or node not in self._scopes:
            return []
        bindings = self._bindings(self._scopes[node], node.value)
        passed = [value for each in bindings if isinstance(each, cst.Param) for value in self._passed(each)]
        return passed + [value for each in bindings if (value := self._assigned(each))]

    def _passed(self, parameter: cst.Param) -> list[cst.BaseExpression]:
        function = self.parents[self.parents[parameter]]
        if not isinstance(function, cst.FunctionDef):
            return []
        order = [each for each in function.params.params if each.name.value != "self"]
        position = order.index(parameter) if parameter in order else None
        given = [argument(call, parameter.name.value, position) for call in self._calls.get(function.name.value, [])]
        return [value for each in given if (value := each.value if each else parameter.default)]

    @cached_property
    def _calls(self) -> dict[str, list[cst.Call]]:
        return _grouped((spelled(call.func).removeprefix("self."), call) for call in self.all(cst.Call))

    @cached_property
    def _returned(self) -> dict[str, list[cst.BaseExpression]]:
        answers = ((self.around(each, cst.FunctionDef), each.value) for each in self.all(cst.Return))
        return _grouped((function.name.value, value) for function, value in answers if function and value)

    @cached_property
    def _attributes(self) -> dict[tuple[cst.ClassDef | None, str], list[cst.BaseExpression]]:
        own = [each.target for each in self.all(cst.AssignTarget) if spelled(each.target).startswith("self.")]
        return _grouped(
            ((self.around(each, cst.ClassDef), spelled(each)), value) for each in own if (value := self._assigned(each))
        )


def _grouped(pairs: Iterable[tuple[Key, Node]]) -> dict[Key, list[Node]]:
    groups: dict[Key, list[Node]] = {}
    for key, node in pairs:
        groups.setdefault(key, []).append(node)
    return groups
