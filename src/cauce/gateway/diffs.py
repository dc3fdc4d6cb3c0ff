"""A change for review outside the chat: whose it is, its masked lines, and what acts on it.

A room may hold the receipts of several conversations: its own, earlier ones and those of firings.
Each receipt leads to the work of its own.
"""

import asyncio

from msgspec.structs import replace

from cauce.core.errors import CauceError
from cauce.core.events import FileSent
from cauce.core.incoming import Address
from cauce.core.overview import Diff
from cauce.core.session import Changes, Host
from cauce.core.state import LEARNT, UNDONE
from cauce.core.work import Seen
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import learnt_in
from cauce.gateway.races.attempt import changes_of, learn_secrets_of
from cauce.output import patches
from cauce.output.learnt import Learnt
from cauce.store.conversations import Conversations, StoredConversation
from cauce.store.races import Races


class Diffs:
    """Finds and masks the changes of one room. It lasts for one request."""

    def __init__(self, context: ChannelContext, room: str) -> None:
        self._context = context
        self._room = room
        self._channel = context.channel.name
        self._store = Conversations(context.db)

    async def of_room(self, agent: Host) -> Diff:
        """`agent` is the one that answers there."""
        stored = await self._store.find_current(self._channel, Address(self._room), agent.name)
        if stored is None:
            return Diff()
        return await self._of_conversation(stored, agent, takes_messages=True)

    async def of_receipt(self, receipt: str, answering: str) -> Diff:
        """`answering` is the name of the room's own agent."""
        seen = await self._seen_by(receipt)
        found = await self._store.of_turn(seen.turn) if seen else None
        if found is None:
            raise CauceError("cauce no longer knows the work of that receipt.")
        name, stored = found
        if (agent := self._context.agent_named(name, for_a_firing=True)) is None:
            raise CauceError(f"The agent {name} is not available.")
        current = await self._store.find_current(self._channel, stored.address, name)
        is_answering = bool(stored.address.firing) or name.casefold() == answering.casefold()
        takes_messages = is_answering and current is not None and current.id == stored.id
        return await self._of_conversation(stored, agent, takes_messages)

    async def of_attempt(self, receipt: str, number: str) -> Diff:
        """`receipt` is the race's table."""
        seen = await self._seen_by(receipt)
        race = await Races(self._context.db).with_id(seen.turn) if seen else None
        if not (race and race.is_open and (attempt := race.numbered(number))):
            raise CauceError("That attempt no longer waits to be picked.")
        changes, learnt = await changes_of(self._context, attempt), Learnt()
        learnt.add(LEARNT.read(await self._store.state(race.conversation)))
        await learn_secrets_of(self._context, race, learnt)
        return replace(await self._cleared(changes, attempt.agent, learnt), receipt=receipt)

    async def _seen_by(self, receipt: str) -> Seen | None:
        return (await self._context.buttons.seen_in(self._room)).get(receipt)

    async def _of_conversation(
        self, stored: StoredConversation, agent: Host, takes_messages: bool
    ) -> Diff:
        changes = await agent.changes(stored.state, stored.created)
        # Read afterwards, since a running turn may have met a secret meanwhile.
        state = await self._store.state(stored.id)
        turns = [] if LEARNT.is_in(state) else await self._store.turns(stored.id)
        diff = await self._cleared(changes, agent.name, learnt_in(state, turns))
        if not takes_messages:
            return diff
        not_undone = set(await self._store.turn_ids(stored.id)) - set(UNDONE.read(state))
        receipts = await self._context.buttons.seen_in(self._room)
        own = [receipt for receipt, seen in receipts.items() if seen.turn in not_undone]
        return replace(diff, conversation=stored.id, receipt=own[-1] if own else "")

    async def _cleared(self, changes: Changes, agent: str, learnt: Learnt) -> Diff:
        policy = self._context.policy.at(self._channel, agent, self._room, "").knowing(learnt)
        patch = await policy.file(FileSent("changes.diff", changes.patch), asyncio.to_thread)
        notes = patches.notes_in(await policy.redact_paced(changes.summary))
        files = await asyncio.to_thread(patches.files_in, patch.data.decode(errors="replace"))
        return Diff(notes, files)
