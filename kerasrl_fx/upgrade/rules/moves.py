"""Names that have moved, are needless or are gone, and the import of kerasrl_fx."""

import libcst as cst

from kerasrl_fx.upgrade import names
from kerasrl_fx.upgrade.editing import Edit, Rule, code, has_comment
from kerasrl_fx.upgrade.source import imported, module_of, spelled

_Statements = cst.BaseSmallStatement | cst.FlattenSentinel[cst.BaseSmallStatement]


class Moves(Rule):
    """An import keeps the local name that it bound, so the code below it can stay as it is."""

    def __init__(self, edit: Edit) -> None:
        super().__init__(edit)
        builds_graphs = any(spelled(call.func).endswith(".placeholder") for call in self.source.all(cst.Call))
        eager = edit.project.uses_keras_rl and not edit.keras_2 and not builds_graphs
        self._needless = names.NEEDLESS + (f"|{names.GRAPH_MODE}" if eager else "")
        ours, theirs = self.source.first_import("kerasrl_fx"), self.source.first_import(names.KERAS_RL)
        if theirs and (not ours or self.source.imports.index(ours) > self.source.imports.index(theirs)):
            edit.need("import kerasrl_fx", theirs)

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.Expr:
        call = original_node.value
        if isinstance(call, cst.Call) and names.starts(self._needless, self.source.name(call.func)):
            self.edit.dropped.add(original_node)
        return updated_node

    def _is_gone(self, name: str, node: cst.CSTNode, used: bool = True) -> bool:
        for pattern, advice in () if self.edit.keras_2 and "keras" in name else names.GONE.items():
            if found := names.starts(pattern, names.plain(name)):
                if used:
                    self.edit.advise(node, f"{found[0]} is gone: {advice}.")
                return True
        return False

    def leave_Import(self, original_node: cst.Import, updated_node: cst.Import) -> cst.Import:
        parts = []
        for alias in updated_node.names:
            new = self.edit.today(old := alias.evaluated_name)
            self._is_gone(old, original_node)
            root = old.partition(".")[0]
            if not alias.asname and not names.starts(root, new):  # the name that it binds must stay
                new = self.edit.today(root)
                alias = alias.with_changes(asname=None if new == root else cst.AsName(cst.Name(root)))
            parts.append(alias.with_changes(name=cst.parse_expression(new)))
        return updated_node.with_changes(names=parts)

    def leave_ImportFrom(self, original_node: cst.ImportFrom, updated_node: cst.ImportFrom) -> _Statements:
        module, today = module_of(original_node), self.edit.today
        if original_node.relative:
            return updated_node
        if isinstance(updated_node.names, cst.ImportStar):
            return updated_node.with_changes(module=cst.parse_expression(today(f"{module}.Any").removesuffix(".Any")))
        homes: dict[str, list[cst.ImportAlias]] = {}
        for alias, local, name in imported(updated_node):
            used = self.source.is_used(original_node, local)
            gone = self._is_gone(name, original_node, used)
            if (gone and not used) or names.starts(self._needless, names.plain(name)):
                continue
            if name == "gym.envs.classic_control.rendering":  # only drawing needs it, so training can go ahead
                name = f"{names.OLD_GYM}.rendering"
            home, _, leaf = (name if gone else today(name)).rpartition(".")
            if leaf != alias.evaluated_name:
                alias = alias.with_changes(
                    name=cst.Name(leaf), asname=None if leaf == local else cst.AsName(cst.Name(local))
                )
            homes.setdefault(
                home or ("" if leaf in ("math", "numpy", "keras", "tensorflow") else "builtins"), []
            ).append(alias)
        if not homes:
            self.edit.dropped.add(original_node)
            return updated_node
        statements: list[cst.BaseSmallStatement] = []
        for home, parts in homes.items():
            if len(parts) < len(updated_node.names) and not has_comment(parts[-1]):
                parts[-1] = parts[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)
            if home and (not statements or updated_node.lpar):
                statements.append(updated_node.with_changes(module=cst.parse_expression(home), names=parts))
            else:
                bare = [each.with_changes(comma=cst.MaybeSentinel.DEFAULT) for each in parts]
                line = cst.parse_statement(f"{f'from {home} ' if home else ''}import {', '.join(map(code, bare))}")
                statements += cst.ensure_type(line, cst.SimpleStatementLine).body
        return statements[0] if len(statements) == 1 else cst.FlattenSentinel(statements)

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
        return self._moved(original_node, updated_node)

    def leave_Attribute(self, original_node: cst.Attribute, updated_node: cst.Attribute) -> cst.BaseExpression:
        return self._moved(original_node, updated_node)

    def _moved(self, node: cst.Name | cst.Attribute, updated: cst.BaseExpression) -> cst.BaseExpression:
        parent = self.source.parents[node]
        if isinstance(parent, cst.Attribute | cst.ImportAlias | cst.ImportFrom | cst.AsName | cst.Del):
            return updated
        if (isinstance(parent, cst.Arg) and node is parent.keyword) or not (old := self.source.written(node)):
            return updated
        root, dot, rest = spelled(node).partition(".")
        was = old.removesuffix(dot + rest)
        if isinstance(parent, cst.AssignTarget):  # `np.bool8 = ...` makes a name, and does not use it
            if not rest.count("."):
                return updated
        elif self._is_gone(old, node, used=not self._is_gone(was, node, used=False)) or names.starts(
            self._needless, names.plain(old)
        ):
            return updated
        if old == "numpy.NINF":
            return cst.parse_expression(f"(-{root}.inf)" if rest else root)
        new = self.edit.today(old)
        now = self.edit.today(was)  # what the root stands for once the imports are rewritten
        if new == now + dot + rest and (rest or new.endswith(f".{root}") or self.source.is_bound(root)):
            return updated
        text = root + new.removeprefix(now) if new.startswith(f"{now}.") else self.edit.spell(new, node)
        return cst.parse_expression(text).with_changes(lpar=updated.lpar, rpar=updated.rpar)
