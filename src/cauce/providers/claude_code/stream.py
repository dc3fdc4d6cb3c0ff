"""`stream_claude`: the CLI as it is, with none of the provider's rules."""

import asyncio
import codecs
import io
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from cauce.core.processes import Child
from cauce.process.launcher import PlainLauncher
from cauce.providers.agent_cli.installed import start_cli
from cauce.providers.claude_code.installed import INSTALL
from cauce.providers.claude_code.stream_events import ClaudeEvent, ErrorEvent, EventReader
from cauce.threads import on_daemon_thread

Prompt = str | bytes | IO[bytes] | None
Sink = IO[Any] | Callable[[bytes], object] | None


@asynccontextmanager
async def stream_claude(
    prompt: Prompt = None,
    *,
    binary: str | os.PathLike[str] = "claude",
    args: Sequence[str] = (),
    workdir: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    stderr: Sink = None,
) -> AsyncIterator[AsyncIterator[ClaudeEvent]]:
    """Run `claude -p --output-format stream-json --verbose`, then `args`, and yield its events.

    `prompt` goes to standard input. `env` is merged over this process's environment. `stderr` is a
    text or binary file, or a function of bytes, and gets the CLI's as it is written. Only a failure
    to start raises (`StartError`). Leaving the block sends SIGTERM, then SIGKILL.
    """
    argv = [os.fspath(binary), "-p", "--output-format", "stream-json", "--verbose", *args]
    cwd = None if workdir is None else Path(workdir)
    child = await start_cli(
        PlainLauncher(), argv, cwd, {**os.environ, **(env or {})}, INSTALL, _writer(stderr)
    )
    feeding = asyncio.create_task(_feed(child, prompt))
    try:
        async with aclosing(_events(child, feeding)) as events:
            yield events
    finally:
        feeding.cancel()
        await child.end()
        await asyncio.gather(feeding, return_exceptions=True)


def _writer(sink: Sink) -> Callable[[bytes], object] | None:
    if sink is None or callable(sink):
        return sink
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(data: bytes) -> None:
        sink.write(decoder.decode(data) if isinstance(sink, io.TextIOBase) else data)
        if hasattr(sink, "flush"):
            sink.flush()

    return write


async def _feed(child: Child, prompt: Prompt) -> None:
    try:
        if isinstance(prompt, str | bytes):
            child.write(prompt.encode(errors="replace") if isinstance(prompt, str) else prompt)
        elif prompt is not None:
            read = partial(prompt.read, 1 << 16)
            while await child.drain() and (chunk := await on_daemon_thread(read)):
                child.write(chunk)
    except Exception:
        await child.end()  # Half a prompt must not be acted on.
        raise
    child.close_stdin()


async def _events(child: Child, feeding: asyncio.Task[None]) -> AsyncGenerator[ClaudeEvent, None]:
    reader = EventReader()
    while (line := await child.line()) is not None:
        for event in reader.feed(line):
            yield event
    if feeding.done() and (failure := feeding.exception()):
        yield ErrorEvent("", error=f"the prompt could not be read: {failure}")
    elif code := child.exit_code:
        tail = child.stderr_tail
        yield ErrorEvent(tail, error=f"claude exited with status {code}: {tail}", exit_code=code)
