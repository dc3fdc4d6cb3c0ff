"""`cauce history` and `cauce usage`: what the store holds. Secrets are masked here too."""

import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from cauce.app.agents import Agents
from cauce.app.setup import output_policy
from cauce.cli.search import Search
from cauce.cli.setup import any_config
from cauce.cli.streams import tell
from cauce.config.load import Config
from cauce.core.errors import CauceError, ConfigError
from cauce.core.events import Usage
from cauce.core.messages import Message, Opaque, flatten
from cauce.core.state import LEARNT, SANDBOX_HOME, WorktreeRecord
from cauce.gateway.conversation import learnt_in
from cauce.output import wording
from cauce.output.policy import OutputPolicy
from cauce.store.accounts import Accounts
from cauce.store.conversations import Conversations, Listed, StoredTurn
from cauce.store.database import Database


@dataclass
class _Store:
    """The open store, and how to mask what is printed from it. The command owns it."""

    config: Config
    policy: OutputPolicy
    conversations: Conversations
    accounts: Accounts

    def print(self, text: str) -> None:
        print(wording.inert(self.policy.redact(text)))

    async def within(self, conversation: str) -> "_Store":
        """It also masks the values that this conversation has learnt."""
        state = await self.conversations.state(conversation)
        turns = [] if LEARNT.is_in(state) else await self.conversations.turns(conversation)
        return replace(self, policy=self.policy.knowing(learnt_in(state, turns)))


async def find_conversation(conversations: Conversations, prefix: str) -> Listed:
    found = [each for each in await conversations.listing() if each.id.startswith(prefix.lower())]
    if len(found) != 1:
        raise ConfigError(f"{len(found)} conversations begin with `{prefix}`. See `cauce history`.")
    return found[0]


@asynccontextmanager
async def _opened(path: Path | None, redact: bool = True) -> AsyncIterator[_Store]:
    config = any_config(path)
    async with Database(config.state_dir) as db:
        yield _Store(config, output_policy(config, redact), Conversations(db), Accounts(db))


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _messages(turn: StoredTurn) -> list[Message]:
    return [turn.message, *turn.outcome.record]


async def list_conversations(path: Path | None) -> None:
    async with _opened(path) as store:
        for each in (listing := await store.conversations.listing()):
            title = " ".join(store.policy.redact(each.title, each.title_is_cut).split())[:50]
            place = f"{each.agent} on {each.channel.partition(':')[0]}"
            count = wording.turns(each.turns)
            store.print(f"{each.id}  {_when(each.last_active)}  {count:>9}  {place}  {title}")
        if not listing:
            print("There are no conversations yet.")


async def search(path: Path | None, words: list[str]) -> bool:
    """Print each conversation that holds the words. Returns whether there is one."""
    wanted, found = Search(words), False
    async with _opened(path) as store:
        for each in await store.conversations.listing():
            turns = await store.conversations.turns(each.id)
            said = [message.text for turn in turns for message in _messages(turn)]
            own = await store.within(each.id)
            if excerpt := wanted.excerpt(said, own.policy.redact):
                own.print(f"{each.id}  {_when(each.last_active)}  {each.agent}  {excerpt}")
                found = True
    if not found:
        tell("No conversation holds those words.")
    return found


async def show(path: Path | None, prefix: str, redact: bool) -> None:
    async with _opened(path, redact) as store:
        conversation = (await find_conversation(store.conversations, prefix)).id
        store = await store.within(conversation)
        for turn in await store.conversations.turns(conversation):
            heading = f"── {_when(turn.started)}, {turn.model}: {_ending(turn)}"
            store.print(f"{heading}\n{flatten(_messages(turn), None)}\n")


def _ending(turn: StoredTurn) -> str:
    if (final := turn.final) is None:
        return "not ended"
    return f"{final.error or final.finish_reason}; {wording.spend(final.usage)}"


async def export(path: Path | None, prefix: str | None, redact: bool) -> None:
    async with _opened(path, redact) as store:
        if prefix:
            listed = [await find_conversation(store.conversations, prefix)]
        else:
            listed = await store.conversations.listing()
        decisions = defaultdict(list)
        for decision in await store.accounts.decisions():
            decisions[decision.conversation].append(decision._asdict())
        for each in listed:
            turns = [_exported(turn) for turn in await store.conversations.turns(each.id)]
            own = await store.within(each.id)
            title = own.policy.redact(each.title, each.title_is_cut)
            whole = each._asdict() | {
                "title": title,
                "turns": turns,
                "approvals": decisions[each.id],
            }
            print(json.dumps(own.policy.redact_data(msgspec.to_builtins(whole))))


def _exported(turn: StoredTurn) -> dict[str, object]:
    """Without the parts that only a provider can read."""
    messages = [
        Message(message.role, [part for part in message.parts if not isinstance(part, Opaque)])
        for message in _messages(turn)
    ]
    return {
        "id": turn.id,
        "model": turn.model,
        "started": turn.started,
        "finish_reason": turn.final and turn.final.finish_reason,
        "usage": turn.final and turn.final.usage,
        "messages": messages,
    }


async def approvals(path: Path | None) -> None:
    async with _opened(path) as store:
        decisions = await store.accounts.decisions()
        conversations = {each.conversation for each in decisions}
        within = {each: await store.within(each) for each in conversations}
        for each in decisions:
            who = f" by {each.person}" if each.person else ""
            detail = within[each.conversation].policy.redact(each.detail).replace("\n", "\n    ")
            store.print(
                f"{_when(each.at)}  {each.conversation}  {each.outcome}{who}  {each.tool}"
                f"\n    {detail}"
            )


async def prune(path: Path | None, days: float, dry_run: bool) -> None:
    async with _opened(path) as store, AsyncExitStack() as stack:
        agents, count = Agents(store.config, stack), 0
        for each in await store.conversations.listing():
            if each.last_active > time.time() - days * 86400:
                continue
            state = await store.conversations.state(each.id)
            if dry_run or await store.conversations.delete(each.id):
                count += 1
            if not dry_run and not await store.conversations.state(each.id):
                await _release_folders(each, state, agents)
        print(f"{'Would delete' if dry_run else 'Deleted'} {count} conversations.")


async def _release_folders(deleted: Listed, state: dict[str, str], agents: Agents) -> None:
    branch = WorktreeRecord.read(state).branch
    if not (branch or SANDBOX_HOME.read(state)):
        return
    try:
        is_gone = await agents.release_worktree(deleted.agent, state)
    except CauceError:
        is_gone = False
    if branch and not is_gone:
        print(f"Kept the branch {branch} of {deleted.id}.")


async def usage(path: Path | None, days: int, as_json: bool) -> None:
    async with _opened(path) as store:
        rows = await store.accounts.by_day(days)
    for day, agent, model, spent in rows:
        if as_json:
            counts = {k: v for k, v in msgspec.structs.asdict(spent).items() if k != "seq"}
            print(json.dumps({"day": day, "agent": agent, "model": model, **counts}))
        else:
            print(f"{day}  {agent} on {model}: {wording.spend(spent)}")
    if not as_json:
        print(f"Last {days} days: {wording.spend(sum((row[3] for row in rows), Usage()))}")
