"""cauce's side of one running sandbox: it serves the sandbox's ports, and watches its limits."""

import asyncio
import os
import socket
from contextlib import ExitStack, suppress

from cauce.core.processes import MODEL_PORT, PROXY_PORT, AgentCli, ProtocolFactory
from cauce.sandbox.gate import HostGate
from cauce.sandbox.limits import Limits
from cauce.sandbox.proxy import Proxy
from cauce.sandbox.walls import Walls
from cauce.tasks import Tasks

MAX_CONNECTIONS = 100
WATCH_SECS = 0.2
IDLE_WATCH_SECS = 1.0
_MAX_FDS = 253  # In one message, on Linux.
_FIRST_FREE_PORT = 1024  # A lower one takes a right that nothing in the sandbox has.
_REPLACED = (
    "A file that the sandbox guards was replaced from outside, so what ran in the sandbox was "
    "ended. Run it again."
)

ListenAddress = tuple[str, int]


class Supervisor:
    """Lives as long as one sandbox. The launcher owns it, and closes it."""

    def __init__(self, walls: Walls, gate: HostGate | None, cli: AgentCli | None) -> None:
        """Without a gate there is no network."""
        self._walls = walls
        self._stamp = walls.stamp()
        self._gate = gate
        self._cli = cli
        self._tasks = Tasks()
        self._open = ExitStack()
        self._connections: set[asyncio.Transport] = set()
        self._limits: Limits | None = None
        self.services = self._network(gate) if gate else {}
        if cli and cli.api:
            self.services["127.0.0.1", MODEL_PORT] = cli.api
        self._channel, self.starters_end = socket.socketpair()
        self._channel.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._channel, self._take_over)

    def look_at_tmp(self) -> None:
        if self._limits:
            self._report(self._limits.check_tmp())

    async def close(self) -> None:
        self._take_over()  # A quick command can end before the loop has come round to it.
        self.look_at_tmp()
        self._limits = None
        try:
            await self._tasks.close()
        finally:
            for connection in self._connections:
                connection.abort()
            self._open.close()

    def _network(self, gate: HostGate) -> dict[ListenAddress, ProtocolFactory]:
        proxy = Proxy(gate, self._walls.environ, self._tasks, self._expect_notes)
        services = {}
        for host in gate.policy.listed:
            for address in host.addresses:
                if address.is_loopback and host.port and host.port >= _FIRST_FREE_PORT:
                    services[str(address), host.port] = proxy.forwarding_to(host)
        return services | {("127.0.0.1", PROXY_PORT): proxy.http()}

    def _take_over(self) -> None:
        """Receive the starter's one message. It is sent before any code of the agent's runs."""
        if self._channel.fileno() < 0:
            return
        self._loop.remove_reader(self._channel)
        fds: list[int] = []
        with self._channel, self.starters_end, suppress(BlockingIOError):
            _, fds, _, _ = socket.recv_fds(self._channel, 1, _MAX_FDS)
        if len(fds) < 2:
            return
        proc, tmp, *listeners = fds
        for fd in fds:
            os.set_inheritable(fd, False)
        for fd in (proc, tmp):
            self._open.callback(os.close, fd)
        for fd in listeners:
            self._tasks.spawn(self._accept(self._open.enter_context(socket.socket(fileno=fd))))
        settings = self._walls.settings
        self._limits = Limits(proc, tmp, settings.memory, settings.processes)
        self._tasks.spawn(self._watch(self._limits))

    async def _accept(self, listener: socket.socket) -> None:
        """Past the limit a connection waits, so that a sandbox cannot use up cauce's files."""
        service = self.services[listener.getsockname()[:2]]
        listener.setblocking(False)
        while True:
            self._connections = {each for each in self._connections if not _is_closed(each)}
            if len(self._connections) >= MAX_CONNECTIONS:
                await asyncio.sleep(WATCH_SECS)
                continue
            try:
                accepted, _ = await self._loop.sock_accept(listener)
            except OSError:
                await asyncio.sleep(WATCH_SECS)  # cauce may be out of files for now.
                continue
            connection, _ = await self._loop.connect_accepted_socket(service, accepted)
            self._connections.add(connection)

    async def _watch(self, limits: Limits) -> None:
        while True:
            is_idle = self._gate and not self._gate.link.can_ask
            await asyncio.sleep(IDLE_WATCH_SECS if is_idle else WATCH_SECS)
            if self._walls.stamp() != self._stamp:
                limits.end_all()
                if not is_idle:
                    self._report(_REPLACED)
                return
            if limits.may_be_over():
                await self._expect_notes()
                self._report(limits.enforce())
            if note := limits.check_tmp():
                self._report(note)
                await self._expect_notes()

    async def _expect_notes(self) -> None:
        if self._cli and self._cli.expect_notes:
            await self._cli.expect_notes()

    def _report(self, note: str) -> None:
        if note and self._gate:
            self._gate.link.tell_both(note)


def _is_closed(connection: asyncio.Transport) -> bool:
    return bool(connection.get_extra_info("socket").fileno() < 0)
