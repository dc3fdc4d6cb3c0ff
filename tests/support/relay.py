"""relay.py PORT SOCKET COMMAND…: becomes the command. A child joins that port to the socket."""

import os
import socket
import sys
import threading
from contextlib import suppress


def copy(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    for each in (source, target):
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def relay(listener, path):
    while True:
        inside, _ = listener.accept()
        outside = socket.socket(socket.AF_UNIX)
        outside.connect(path)
        for ends in ((inside, outside), (outside, inside)):
            threading.Thread(target=copy, args=ends, daemon=True).start()


if __name__ == "__main__":
    port, path, *command = sys.argv[1:]
    listener = socket.create_server(("127.0.0.1", int(port)))
    if os.fork() == 0:
        os.closerange(0, 3)
        relay(listener, path)
    os.execv(command[0], command)
