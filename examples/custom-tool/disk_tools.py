"""A tool is a typed function. The model is told its name, its docstring and its parameters."""

import shutil


def free_space(path: str = "/") -> dict[str, int]:
    """The free and total space, in GiB, of the disk that holds a path."""
    usage = shutil.disk_usage(path)
    return {"free": usage.free >> 30, "total": usage.total >> 30}
