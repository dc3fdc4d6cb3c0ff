"""`cauce run`: one turn, for a person or a script."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    contextmanager,
    nullcontext,
)
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cauce.app.agents import Agents
from cauce.channels.terminal.channel import SENDER, Terminal
from cauce.cli import process
from cauce.cli.chat import open_terminal
from cauce.cli.logs import masked_error
from cauce.cli.printers import JsonPrinter, Printer, TextPrinter
from cauce.cli.run_conversation import CHANNEL, run_conversation
from cauce.cli.setup import config_or_default, local_policy
from cauce.cli.streams import at_keyboard, input_may_hold_something, tell
from cauce.core.errors import CauceError, ConfigError
from cauce.core.events import ApprovalRequest, FileSent, Final, Question, SessionEvent
from cauce.core.incoming import Incoming
from cauce.core.messages import Message
from cauce.core.session import NOBODY, Answer
from cauce.core.state import WORKDIR
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.gateway.answers import granted_earlier
from cauce.gateway.audience import RoomAudience
from cauce.gateway.commands import looks_like_command
from cauce.gateway.record import TurnRecord
from cauce.gateway.turn import ActiveTurn, TurnState
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from cauce.store.database import Database

MAX_PROMPT_BYTES = 10 * 1024 * 1024
_NO_ROOM = "There is no room to send a file to. Say where the file is instead."


@dataclass(frozen=True)
class Options:
    """The flags of one `cauce run`."""

    config: Path | None
    agent: str | None
    model: str | None
    json: bool
    redact: bool
    stdin: bool
    go_on: bool
    """`--continue`."""


def main(prompt: str, options: Options) -> int:
    def last_line(final: Final) -> None:
        if options.json:
            asyncio.run(JsonPrinter(OutputPolicy(Scanner())).print(final))

    try:
        final = process.run(_run(_read_prompt(prompt, options.stdin), prompt, options))
    except CauceError as error:
        last_line(Final(finish_reason="error", error=masked_error(error)))
        raise
    if final is None:
        last_line(final := Final(finish_reason="cancelled"))
    return 0 if final.finish_reason == "stop" else 1


def _read_prompt(prompt: str, append_stdin: bool) -> str:
    """Standard input is read only when asked for: in a loop, it holds the script's next lines."""
    pieces = [] if prompt == "-" else [os.fsencode(prompt)]
    if prompt == "-" or append_stdin:
        pieces.append(sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1))
    elif input_may_hold_something():
        tell("cauce: standard input is not read. Pass --stdin to append it to the prompt.")
    if sum(map(len, pieces)) > MAX_PROMPT_BYTES:
        raise ConfigError("the prompt is over the limit of 10 MiB. Point the agent at a file.")
    try:
        text = "\n\n".join(piece.decode("utf-8-sig") for piece in pieces).strip("\r\n")
    except UnicodeDecodeError:
        raise ConfigError("the prompt is not UTF-8 text. Convert it first.") from None
    if not text.strip():
        raise ConfigError("the prompt is empty. Give one, or pipe one in with `-`.")
    return text


async def _run(text: str, argument: str, options: Options) -> Final:
    """Only the `argument` may name one of the agent's own commands, and not what is piped in."""
    config = await config_or_default(options.config, options.model)
    policy = local_policy(config, options.redact)
    async with AsyncExitStack() as stack:
        db = await stack.enter_async_context(Database(config.state_dir))
        agent = await Agents(config, stack, Path.cwd(), tell=tell).get(options.agent, options.model)
        conversation, address = await stack.enter_async_context(
            run_conversation(db, agent, options.go_on)
        )
        # A hook's `room` tells one conversation of `run` from another.
        policy = policy.at(CHANNEL, agent.name, address.thread, "").knowing(conversation.learnt)
        typed = text.lstrip() if looks_like_command(argument) else ""
        record = await TurnRecord.begin(conversation, Message("user", text), typed=typed)
        changed = asyncio.Event()
        turn = ActiveTurn(db, on_change=changed.set)
        stack.enter_context(_stopped_by_signals(turn))
        if at_keyboard() and not options.json:
            terminal = open_terminal(address, config.state_dir)
            return await _run_on_screen(turn, record, changed, terminal, policy)
        printer = JsonPrinter(policy) if options.json else TextPrinter(policy)
        final = await turn.run(record, PipeAudience(turn, record, printer))
    await printer.print(final)  # Last, once nothing else can fail.
    return final


@contextmanager
def _stopped_by_signals(turn: ActiveTurn) -> Iterator[None]:
    loop, signals = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)
    stopping: list[asyncio.Task[None]] = []
    for number in signals:
        loop.add_signal_handler(number, lambda: stopping.append(loop.create_task(turn.stop())))
    try:
        yield
    finally:
        for number in signals:
            loop.remove_signal_handler(number)


class PipeAudience:
    """The `Audience` that prints all but the `Final`, and refuses what no grant covers."""

    resumes = False
    shown = ""

    def __init__(self, turn: ActiveTurn, record: TurnRecord, printer: Printer) -> None:
        self._conversation = record.conversation
        self._turn = turn
        self._printer = printer

    def following(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def show(self, event: SessionEvent) -> None:
        if isinstance(event, ApprovalRequest) and await self._conversation.has_granted(event):
            await self._turn.decide(event, granted_earlier(event))
        elif isinstance(event, ApprovalRequest | Question):
            await self._turn.answer(Answer(event.id, False, NOBODY))
        elif isinstance(event, FileSent):
            await self._turn.answer(Answer(event.id, False, _NO_ROOM))
        else:
            self._printer.show_paths_from(WORKDIR.read(self._conversation.state))
            try:
                await self._printer.print(event)
            except BrokenPipeError:
                await self._turn.stop()  # Its reader has left.

    async def conclude(self, final: Final) -> None:
        return None

    async def break_off(self, cause: str) -> str:
        return cause


async def _run_on_screen(
    turn: ActiveTurn,
    record: TurnRecord,
    changed: asyncio.Event,
    terminal: Terminal,
    policy: OutputPolicy,
) -> Final:
    """Live, with prompts answered at the keyboard."""
    new_reply = partial(Reply, RateLimitedChannel(terminal), policy, terminal.address)
    audience = RoomAudience(turn, record, new_reply)

    async def answer_prompt() -> None:
        approvals = audience.approvals
        line = await terminal.read(asking=True)
        if line == "/stop":
            await turn.stop()
            return
        typed = Incoming(id="", address=terminal.address, sender=SENDER, text=line or "/deny")
        heard = approvals.hear(typed, time.monotonic())
        if heard and heard.verdict:
            approvals.answer(heard.prompt_id, heard.verdict, SENDER)
        elif approvals.hint:
            await new_reply().interject(approvals.hint)

    async def answer_prompts() -> None:
        while await changed.wait():
            changed.clear()
            while turn.state is TurnState.ASKING:
                await answer_prompt()

    try:
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(answer_prompts())
            final = await turn.run(record, audience)
            answering.cancel()
    finally:
        await terminal.close()
    return final
