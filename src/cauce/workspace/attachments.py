"""The files that a person sent, in the conversation's folder."""

from contextlib import suppress
from pathlib import Path

from cauce.core.errors import CauceError
from cauce.core.session import File
from cauce.nofollow import open_file, read_file


def saved_files(workdir: Path, ignored: list[str], most_bytes: int) -> dict[str, bytes]:
    """Read the attachments among the `ignored` paths, as far as they fit. No link is followed."""
    files: dict[str, bytes] = {}
    for path in ignored:
        if Path(path).parent == Path("attachments") and path.isprintable():
            with suppress(OSError):
                if (data := read_file(workdir / path, most_bytes)) is not None:
                    files[path] = data
                    most_bytes -= len(data)
    return files


def save_files(workdir: Path, files: list[File]) -> None:
    """Nothing is overwritten, no link is followed, and git is told to pass the folder over."""
    for file in files:
        path = workdir / file.path
        try:
            if path.parent.resolve() != workdir / "attachments":
                raise CauceError("`attachments` in the working directory is a link. Remove it.")
            if not path.parent.exists():
                with open_file(path.parent / ".gitignore", "xb") as ignored:
                    ignored.write(b"*\n")
            with open_file(path, "xb") as target:
                target.write(file.data)
        except OSError as error:
            raise CauceError(f"cannot save {file.path}: {error.strerror}.") from None
