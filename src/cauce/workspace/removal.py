"""Removing a folder that an agent has written in."""

import asyncio
import os
import shutil
import stat
from pathlib import Path

from cauce.waiting import wait_out


async def remove_folder(folder: Path) -> None:
    """No link is followed. Nothing may be running in it. Once begun, it is finished."""
    removing = asyncio.create_task(asyncio.to_thread(_remove, folder))
    await wait_out(removing)
    try:
        removing.result()
    except RecursionError:
        raise OSError(f"{folder} is nested too deeply to be removed") from None


def _remove(folder: Path) -> None:
    if not folder.exists():
        return
    folder.chmod(stat.S_IRWXU)
    # Some tools, such as Go, take the right to write away from the folders of their caches.
    for above, names, _ in os.walk(folder):
        for path in (Path(above, name) for name in names):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder)
