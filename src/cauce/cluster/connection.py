"""nats-py's client: its options, and a way to close it whatever state it is in."""

import asyncio
import ssl
from contextlib import suppress
from typing import Any

import nats.errors
from nats.aio.client import Client

from cauce.config.schema import ClusterSettings
from cauce.core.environment import Environment, secret
from cauce.core.errors import ConfigError
from cauce.waiting import cancel_all

RETRY_SECS = 0.25
TRANSIENT_ERRORS = (nats.errors.Error, OSError)
"""What a call raises while NATS, or the other side, is away. It includes `TimeoutError`."""
_CLOSE_SECS = 1.0


class Connection(Client):
    """One client of NATS. A `Link` owns it, and makes another if this one closes for good."""

    async def shut(self) -> None:
        """Close, and leave no task or socket.

        The library's `close` waits for a frozen server to read, raises halfway if a broken
        connection has unsent bytes, and waits for none of its tasks. It has no public way to
        reach them, so this is the one place that knows its insides.
        """
        tasks = self._own_tasks()
        closing = asyncio.create_task(self._close_quietly())
        try:
            await asyncio.wait([closing], timeout=_CLOSE_SECS)
        finally:
            if writer := getattr(self._transport, "_io_writer", None):
                writer.transport.abort()
            await cancel_all([closing, *tasks, *self._own_tasks()])

    async def _close_quietly(self) -> None:
        with suppress(
            *TRANSIENT_ERRORS, AttributeError
        ):  # The library's own, if it never connected.
            await self.close()

    def _own_tasks(self) -> list[asyncio.Task[Any]]:
        tasks: list[asyncio.Task[Any] | None] = [
            self._reading_task,
            self._ping_interval_task,
            self._flusher_task,
            self._reconnection_task,
        ]
        for subscription in self._subs.values():
            tasks.append(subscription._wait_for_msgs_task)
            if consumer := subscription._jsi:
                tasks += [consumer._hbtask, consumer._fctask]
        return [task for task in tasks if task]


def options_of(settings: ClusterSettings, environ: Environment) -> dict[str, Any]:
    def secret_in(variable: str | None, key: str) -> str | None:
        return secret(environ, variable, key) if variable else None

    options: dict[str, Any] = {
        "servers": settings.url,
        "max_reconnect_attempts": -1,
        "reconnect_time_wait": RETRY_SECS,
        "ping_interval": 2,
        "pending_size": 64 << 20,
        "user": settings.user,
        "password": secret_in(settings.password_env, "password_env"),
        "token": secret_in(settings.token_env, "token_env"),
        "user_credentials": settings.credentials_file,
    }
    if settings.tls_ca or settings.tls_cert:
        try:
            options["tls"] = context = ssl.create_default_context(cafile=settings.tls_ca)
            if settings.tls_cert:
                context.load_cert_chain(settings.tls_cert, settings.tls_key)
        except OSError as error:
            raise ConfigError(f"cannot load the TLS files: {error}. Check them.") from None
    return options
