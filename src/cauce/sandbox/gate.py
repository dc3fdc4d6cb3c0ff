"""Which hosts one conversation's sandbox may reach."""

import asyncio
import uuid
from collections.abc import Iterable

from cauce.core.events import ApprovalRequest
from cauce.core.grants import Grant
from cauce.core.hosts import IpAddress, NetworkHost, is_public, read_host
from cauce.sandbox.link import TurnLink

MAX_QUESTIONS = 20
"""How many hosts are asked about in one turn."""
NO_TURN = "No turn was running, so nobody could be asked."


class Refused(Exception):
    """A connection is not let through. The message is for the model."""


class HostPolicy:
    """The hosts that are open to all of an agent's conversations. The agent owns it."""

    def __init__(self, listed: Iterable[str], agent: str, project: str) -> None:
        """A grant holds for that agent in that `project`, as two configs may use one name."""
        self.listed = [host for each in listed if (host := read_host(each, pattern=True))]
        self.lasting: list[Grant] = []
        """As of the latest turn. A `setup` that runs ahead of any turn goes by them."""
        self._agent = agent
        self._project = project

    def lists(self, host: NetworkHost) -> bool:
        return any(each.covers(host) for each in self.listed)

    def grant_for(self, host: NetworkHost) -> Grant:
        return Grant("host", str(host.as_listed)).bound_to(self._agent, self._project)

    def may_dial(self, address: IpAddress, port: int | None) -> bool:
        """A name can be made to lead anywhere, so listing it does not open a private address."""
        return is_public(address) or self.lists(NetworkHost(str(address), port))


class HostGate:
    """Decides on each host, and asks the room about it once. A session owns it."""

    def __init__(self, policy: HostPolicy, link: TurnLink) -> None:
        self.policy = policy
        self.link = link
        self._granted: list[Grant] = []
        self._decisions: dict[NetworkHost, asyncio.Task[str]] = {}
        """Each gives the reason for a refusal, or nothing. All connections to a host share it."""
        self._asked_about: set[NetworkHost] = set()

    def begin_turn(self, granted: list[Grant], lasting: list[Grant]) -> None:
        self._granted, self.policy.lasting = granted, lasting
        undecided = {host: each for host, each in self._decisions.items() if not each.done()}
        # A background task has asked between turns, and this turn is to bring the answer.
        self._decisions = undecided if self.link.can_ask else {}
        self._asked_about = set()

    async def admit(self, host: NetworkHost) -> None:
        """Raises `Refused`. It comes before any look-up, since a query can carry data out."""
        if self.policy.lists(host):
            return
        if host.addresses and not any(map(is_public, host.addresses)):
            raise Refused(private_refusal(host, host.addresses[0]))
        if self.policy.grant_for(host) in (*self._granted, *self.policy.lasting):
            return
        if not self.link.can_ask:
            raise Refused(f"The sandbox refused {host.as_listed}. {NO_TURN}")
        host = host.as_listed
        if host not in self._decisions:
            if len(self._asked_about - {host}) >= MAX_QUESTIONS:
                raise Refused(f"The sandbox has asked about {MAX_QUESTIONS} hosts in this turn.")
            self._asked_about.add(host)
            self._decisions[host] = asyncio.create_task(self._ask(host))
        if refusal := await asyncio.shield(self._decisions[host]):
            raise Refused(refusal)

    async def after_command(self) -> None:
        """A yes ends with its command, and a no with the turn.

        If the command gave up before the answer came, the yes is for the next one.
        """
        undecided = {}
        for host, decision in list(self._decisions.items()):
            if not decision.done():
                undecided[host] = decision
            elif not decision.result():  # It gave no reason for a refusal, so it was a yes.
                del self._decisions[host]
        for host, decision in undecided.items():
            refusal = await asyncio.shield(decision)
            self.link.tell_model(refusal or f"The user has now allowed {host}. Try again.")

    async def _ask(self, host: NetworkHost) -> str:
        request = ApprovalRequest(
            uuid.uuid4().hex,
            "network",
            "Let the sandbox connect to this host?",
            str(host),
            grants=[self.policy.grant_for(host)],
            lasting=True,
        )
        answer = await self.link.ask(request)
        return "" if answer.allowed else f"The sandbox refused {host}. {answer.text}".strip()


def private_refusal(host: NetworkHost, address: IpAddress) -> str:
    entry = NetworkHost(str(address), host.port).as_listed
    return (
        f"The sandbox refused {host.as_listed}, which is not a public address. "
        f"The owner can list {entry} in `sandbox.hosts`."
    )
