"""Reads what `git status --porcelain=v2 --branch -z --no-renames` prints."""

from dataclasses import dataclass, field

from cauce.workspace.git import split_names


@dataclass
class Status:
    """How a work tree differs from its index. Paths begin at the top of the work tree."""

    head: str = ""
    branch: str = ""
    changed: list[str] = field(default_factory=list)
    """New ones too."""
    deleted: list[str] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)
    """Nested ones that are no submodules."""
    ignored: list[str] = field(default_factory=list)


def read_status(output: bytes) -> Status:
    status = Status()
    for entry in split_names(output):
        match entry.split(" ", 2):
            case ["#", "branch.oid", commit] if commit != "(initial)":
                status.head = commit
            case ["#", "branch.head", branch] if branch != "(detached)":
                status.branch = branch
            case ["?", *_] if entry.endswith("/"):
                status.repositories.append(entry[2:])
            case ["?", *_]:
                status.changed.append(entry[2:])
            case ["!", *_]:
                status.ignored.append(entry[2:])
            case ["u", *_]:
                status.changed.append(entry.split(" ", 10)[-1])
            case ["1", sides, _] if sides.endswith("D"):
                status.deleted.append(entry.split(" ", 8)[-1])
            case ["1", sides, _] if not sides.endswith("."):
                status.changed.append(entry.split(" ", 8)[-1])
    return status
