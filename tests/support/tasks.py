"""What a closed part has left running."""

import asyncio


def tasks_of(*packages):
    """The unfinished tasks whose coroutine is from one of these packages."""
    found = []
    for task in asyncio.all_tasks():
        module = task.get_coro().cr_frame.f_globals["__name__"]
        if any(f"{module}.".startswith(f"{package}.") for package in packages):
            found.append(task)
    return found
