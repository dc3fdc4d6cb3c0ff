"""The MCP server that an agent CLI starts. It only joins its input and output to cauce's socket.

    bridge.py SOCKET

A socket in a private folder, unlike a port, is closed to the machine's other users.
"""

import os
import socket
import sys
import threading

_CHUNK_BYTES = 1 << 16


def pass_requests(cauce: socket.socket) -> None:
    while data := os.read(sys.stdin.fileno(), _CHUNK_BYTES):
        cauce.sendall(data)
    cauce.shutdown(socket.SHUT_WR)


def main(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as cauce:
        cauce.connect(path)
        threading.Thread(target=pass_requests, args=[cauce], daemon=True).start()
        while data := cauce.recv(_CHUNK_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
