"""What an upgrade changed, and what it leaves to the user."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Note:
    """Something to mend by hand. `place` is a line, or a notebook's cell and line, once the file is upgraded."""

    path: Path
    place: str
    advice: str

    def __str__(self) -> str:
        return f"{self.path}{':' if self.place else ''}{self.place}: {self.advice}"


@dataclass
class Report:
    """`str()` of it is what `kerasrl-fx upgrade` prints. It has `failed` if a file could not be read or written."""

    diffs: dict[Path, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    examined: int = 0
    written: bool = False
    failed: bool = False

    def __str__(self) -> str:
        share = f"{len(self.diffs)} of {self.examined} file{'' if self.examined == 1 else 's'}"
        if self.written or not self.diffs:
            summary = f"Changed {share}."
        else:
            summary = f"Would change {share}. " + ("Nothing was written." if self.failed else "--write applies this.")
        notes = ["Left for you:", *map(str, self.notes), ""] if self.notes else []
        return "\n".join([*self.diffs.values(), *notes, summary])
