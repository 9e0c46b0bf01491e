"""The user's code, by name. It runs only when the user names its file, never because settings refer to it."""

import runpy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kerasrl_fx import checks
from kerasrl_fx.storage import PathLike

FROM_PYTHON = "(given from Python)"  # stands in the settings for what has no name


class Plugin:
    def __init__(self, files: Iterable[PathLike] = ()) -> None:
        self.names: dict[str, Any] = {}
        for file in files:
            if not Path(file).is_file():
                raise FileNotFoundError(f"There is no plugin file {file}.")
            found = runpy.run_path(str(file), run_name=Path(file).stem)
            self.names |= {name: value for name, value in found.items() if not name.startswith("__")}

    def code(self, role: str, given: Any, may_be_column: bool = False) -> Any:
        """What a setting stands for: the code of that name, or else `given` as it is."""
        if not isinstance(given, str):
            return given
        if given == FROM_PYTHON:
            raise ValueError(f"These settings are from a run whose {role} came from Python. Give that again.")
        if given in self.names or may_be_column:
            return self.names.get(given, given)
        if not self.names:
            raise ValueError(f"The {role} {given!r} is code of your own. Name its file with plugin= (--plugin).")
        return checks.one_of(role, given, self.names)

    def name(self, code: object) -> str | list[str]:
        """The opposite of `code`."""
        if isinstance(code, str | list | tuple):
            return code if isinstance(code, str) else list(code)
        return next((name for name, each in self.names.items() if each is code), FROM_PYTHON)
