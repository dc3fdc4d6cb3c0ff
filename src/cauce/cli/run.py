"""`cauce run`: one turn, in a conversation of its own."""

import asyncio
import os
import signal
import sys
import uuid
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from pathlib import Path

from cauce.app.agents import Agents
from cauce.channels.terminal.channel import SENDER
from cauce.cli import process
from cauce.cli.chat import at_keyboard, open_terminal
from cauce.cli.logs import masked_error
from cauce.cli.printers import JsonPrinter, Printer, TextPrinter
from cauce.cli.setup import config_or_default, local_policy, tell
from cauce.core.channel import Address, Incoming
from cauce.core.errors import CauceError, ConfigError
from cauce.core.events import ApprovalRequest, FileSent, Final, Question
from cauce.core.messages import Message
from cauce.core.session import NOBODY, Answer
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.gateway.audience import Exchange
from cauce.gateway.conversation import Conversation
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from cauce.store.database import Database

MAX_PROMPT_BYTES = 10 * 1024 * 1024
_NO_ROOM = "There is no room to send a file to. Say where the file is instead."


@dataclass(frozen=True)
class Options:
    config: Path | None
    agent: str | None
    model: str | None
    json: bool
    redact: bool


def main(prompt: str, options: Options) -> int:
    def last_line(final: Final) -> None:
        if options.json:
            asyncio.run(JsonPrinter(OutputPolicy(Scanner())).print(final))

    try:
        final = process.run(_run(Message("user", _read_prompt(prompt)), options))
    except CauceError as error:
        last_line(Final(finish_reason="error", error=masked_error(error)))
        raise
    if final is None:
        last_line(final := Final(finish_reason="cancelled"))
    return 0 if final.finish_reason == "stop" else 1


def _read_prompt(prompt: str) -> str:
    data = sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1) if prompt == "-" else os.fsencode(prompt)
    if len(data) > MAX_PROMPT_BYTES:
        raise ConfigError("the prompt is over the limit of 10 MiB. Point the agent at a file.")
    try:
        text = data.decode("utf-8-sig").strip("\r\n")
    except UnicodeDecodeError:
        raise ConfigError("the prompt is not UTF-8 text. Convert it first.") from None
    if not text.strip():
        raise ConfigError("the prompt is empty. Give one, or pipe one in with `-`.")
    return text


async def _run(message: Message, options: Options) -> Final:
    config = await config_or_default(options.config, options.model)
    policy = local_policy(config, options.redact)
    async with AsyncExitStack() as stack:
        db = await stack.enter_async_context(Database(config.state_dir))
        agent = await Agents(config, stack, Path.cwd(), tell=tell).get(options.agent, options.model)
        address = Address(uuid.uuid4().hex)
        policy = policy.at("run", agent.name, address.room, "")
        conversation = await Conversation.at(db, agent, "run", address)
        policy = policy.knowing(conversation.learnt)
        stack.push_async_callback(_end, conversation)
        await conversation.begin(message)
        stopping: list[asyncio.Task[None]] = []
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(
                number, lambda: stopping.append(loop.create_task(conversation.interrupt()))
            )
            stack.callback(loop.remove_signal_handler, number)
        if at_keyboard() and not options.json:
            return await _show_turn(conversation, policy, address, config.state_dir)
        printer = JsonPrinter(policy) if options.json else TextPrinter(policy)
        final = await _print_turn(conversation, printer)
    await printer.print(final)
    return final


async def _end(conversation: Conversation) -> None:
    for branch in await conversation.end():
        tell(f"The work is on the branch {branch}.")


async def _print_turn(conversation: Conversation, printer: Printer) -> Final:
    """Prints all but the `Final`, which waits until nothing else can fail."""
    async with aclosing(conversation.events()) as events:
        async for event in events:
            if isinstance(event, ApprovalRequest | Question):
                await conversation.answer(Answer(event.id, False, NOBODY))
            elif isinstance(event, FileSent):
                await conversation.answer(Answer(event.id, False, _NO_ROOM))
            elif not isinstance(event, Final):
                await printer.print(event)
    assert isinstance(event, Final)
    await conversation.finish(event)
    return event


async def _show_turn(
    conversation: Conversation,
    policy: OutputPolicy,
    address: Address,
    state_dir: Path,
) -> Final:
    """Live on the screen, with prompts answered at the keyboard."""
    terminal = open_terminal(address, state_dir)
    asked = asyncio.Event()
    limited = RateLimitedChannel(terminal)
    exchange = Exchange(conversation, Reply(limited, policy, address), asked.set)

    async def answer_prompts() -> None:
        while await asked.wait():
            asked.clear()
            while exchange.approvals.waiting:
                line = await terminal.read(asking=True)
                if line == "/stop":
                    await conversation.interrupt()
                    return
                typed = Incoming(id="", address=address, sender=SENDER, text=line or "/deny")
                heard = await exchange.approvals.hear(typed)
                if heard and heard.verdict:
                    exchange.approvals.answer(heard.prompt_id, heard.verdict, SENDER)
                elif hint := exchange.approvals.hint:
                    await Reply(limited, policy, address).interject(hint)

    try:
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(answer_prompts())
            final = await exchange.run()
            answering.cancel()
    finally:
        await terminal.close()
    return final
