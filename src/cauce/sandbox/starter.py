"""The first program in each sandbox. It hands cauce what cauce needs, and becomes the command.

    starter.py SOCKET MAX_TASKS [ADDRESS:PORT]… -- COMMAND…

A socket stays in the network namespace in which it was made. So cauce can accept connections on
the sandbox's own loopback, though the sandbox has no route to anywhere.

It runs before every command, so it imports no module that takes time: `socket` and `signal` would
double its cost.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import resource
import sys

NOT_STARTED = 127
PREFIX = "CAUCE_INSIDE_"
"""Before the name of each of the command's variables, until the command starts. One such as
LD_LIBRARY_PATH must not act on bubblewrap, which begins outside."""


def listen(place: str) -> _socket.socket:
    address, _, port = place.rpartition(":")
    listener = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
    listener.bind((address, int(port)))
    listener.listen(128)
    return listener


def hand_over(channel: int, listeners: list[_socket.socket]) -> None:
    """With them go /proc and /tmp, by which cauce sees what the sandbox uses.

    This fails if cauce was killed before bubblewrap had tied the sandbox's life to cauce's.
    """
    fds = [os.open(folder, os.O_RDONLY) for folder in ("/proc", "/tmp")]
    fds += [listener.fileno() for listener in listeners]
    rights = b"".join(fd.to_bytes(4, sys.byteorder) for fd in fds)
    cauce = _socket.socket(fileno=channel)
    cauce.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
    cauce.close()


def limit(max_tasks: int) -> None:
    _, allowed = resource.getrlimit(resource.RLIMIT_NPROC)
    if allowed == resource.RLIM_INFINITY or allowed > max_tasks:
        resource.setrlimit(resource.RLIMIT_NPROC, (max_tasks, max_tasks))
    # If the machine runs out of memory, the kernel ends the sandbox's programs first.
    os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")


def main(channel: str, max_tasks: str, *rest: str) -> None:
    places, command = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    listeners = []
    for place in places:
        try:
            listeners.append(listen(place))
        except OSError:
            continue  # The machine has no IPv6.
    hand_over(int(channel), listeners)
    limit(int(max_tasks))
    # bubblewrap is started with the first of these ignored, and Python ignores the others.
    for number in (_signal.SIGTERM, _signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    env = {k.removeprefix(PREFIX): v for k, v in os.environ.items() if k.startswith(PREFIX)}
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        print(f"cannot run {command[0]} in the sandbox: {error.strerror}", file=sys.stderr)
        sys.exit(NOT_STARTED)


if __name__ == "__main__":
    main(*sys.argv[1:])
