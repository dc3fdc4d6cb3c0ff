"""What a storm is to do: which agents answer on which platforms, and what people ask of them."""

import asyncio
import itertools
import math
import random
from dataclasses import dataclass, field
from enum import Enum

TASKS_IN_A_ROOM = 16


class Kind(Enum):
    """What a message asks for."""

    TALK = "an answer with no tool"
    SECRET = "an answer that spells out secrets"
    COMMAND = "a command that needs no permission"
    YES = "a command that asks, and is allowed"
    NO = "a command that asks, and is denied"
    SILENCE = "a command that asks, and gets no answer"
    SLOW_COMMAND = "a command during which the next message comes"
    STEER = "that next message, which steers the turn"
    UPLOAD = "a file that holds secrets"
    BAD_UPLOAD = "a file that Matrix and Telegram never take"
    BREAK = "a command after which the repository's check fails"
    MERGE = "/merge"


ASKS = (Kind.YES, Kind.NO, Kind.SILENCE)
COMMANDS = (Kind.COMMAND, Kind.SLOW_COMMAND, Kind.BREAK, *ASKS)
UPLOADS = (Kind.UPLOAD, Kind.BAD_UPLOAD)

IN_A_FOLDER = {
    Kind.TALK: 60,
    Kind.SECRET: 16,
    Kind.COMMAND: 6,
    Kind.YES: 4,
    Kind.NO: 3,
    Kind.SILENCE: 2,
    Kind.SLOW_COMMAND: 3,
    Kind.UPLOAD: 4,
    Kind.BAD_UPLOAD: 2,
}
IN_A_REPOSITORY = IN_A_FOLDER | {Kind.TALK: 6, Kind.SECRET: 4, Kind.COMMAND: 40}
"""The odds of each kind. In a repository, most such commands are followed by a merge."""


@dataclass(frozen=True)
class Agent:
    """One kind of agent. Interrupted turns are reported for each."""

    name: str
    model: str = "openai/m"
    has_repository: bool = False
    has_sandbox: bool = False
    is_on_a_worker: bool = False


API = Agent("api")
WORKTREE = Agent("api-worktree", has_repository=True)
SANDBOX = Agent("api-sandbox", has_repository=True, has_sandbox=True)
WORKER = Agent("api-worker", is_on_a_worker=True)
CLAUDE = Agent("claude", "claude-code")
CLAUDE_SANDBOX = Agent("claude-sandbox", "claude-code", has_repository=True, has_sandbox=True)


@dataclass(eq=False)
class Task:
    """One message that a person is to send."""

    number: int
    kind: Kind
    is_hasty: bool = False
    """It is sent before the one before it is answered."""
    is_fatal: bool = False
    """cauce is killed as soon as the room shows the start of its answer."""
    id: str = ""
    """The platform's, once that has the message."""
    has_reached_the_model: asyncio.Event = field(default_factory=asyncio.Event)
    allowed_at: float | None = None
    """When the person first began to press “yes”."""

    @property
    def text(self):
        if self.kind is Kind.MERGE:
            return "/merge"
        if self.kind is Kind.STEER:
            return f"/steer task {self.number}."
        return f"task {self.number}."


@dataclass
class Lane:
    """One channel, with one agent. `rooms` has the tasks of each of its rooms."""

    platform: str
    agent: Agent
    rooms: list[list[Task]]
    rooms_at_once: int = 1


@dataclass
class Plan:
    """All of one storm."""

    lanes: list[Lane]
    seed: int = 1
    turns_in_a_life: tuple[int, int] | None = None
    """cauce is killed after a number of turns in this range. With None, only by a fatal task."""
    deliveries: int = 0
    """To the webhook. With any, there is also a schedule."""
    patience_secs: float = 120
    """How long nothing may happen while cauce has work, before the storm gives up on that work."""

    @property
    def tasks(self):
        return [task for lane in self.lanes for room in lane.rooms for task in room]

    @property
    def agents(self):
        return list(dict.fromkeys(lane.agent for lane in self.lanes))

    @property
    def has_faults(self):
        return self.turns_in_a_life is not None


MIX = [
    # Platform, agent, turns in a thousand, rooms at once.
    ("web", API, 360, 10),
    ("telegram previews", API, 260, 14),
    ("telegram", API, 240, 14),
    ("matrix", API, 30, 3),
    ("web", WORKER, 35, 3),
    ("telegram", WORKER, 35, 3),
    ("telegram", WORKTREE, 10, 2),
    ("matrix", WORKTREE, 5, 1),
    ("web", SANDBOX, 10, 2),
    ("matrix", CLAUDE, 10, 2),
    ("web", CLAUDE_SANDBOX, 5, 1),
]


def mixed(turns, seed):
    """The storm of `make chaos`."""
    rng, numbers = random.Random(seed), itertools.count()
    lanes = []
    for platform, agent, share, rooms_at_once in MIX:
        rooms, left = [], math.ceil(turns * share / 1000)
        while left > 0:
            kinds = _draw_kinds(rng, agent, min(left, TASKS_IN_A_ROOM))
            tasks = [Task(next(numbers), kind) for kind in kinds]
            for task in tasks:
                task.is_hasty = task.kind is Kind.TALK and rng.random() < 0.3
            rooms.append(tasks)
            left -= len(tasks)
        lanes.append(Lane(platform, agent, rooms, rooms_at_once))
    longest_life = max(turns // 25, 100)  # A start costs as much as a hundred turns do.
    return Plan(lanes, seed, turns_in_a_life=(10, longest_life), deliveries=turns // 40)


def short():
    """The storm of `make test`: few turns, and every kind among them."""
    numbers = itertools.count()

    def lane(platform, agent, *rooms):
        tasks = [[Task(next(numbers), Kind[kind]) for kind in room.split()] for room in rooms]
        return Lane(platform, agent, tasks, len(rooms))

    lanes = [
        lane("web", API, "TALK SECRET YES UPLOAD TALK", "SLOW_COMMAND STEER NO TALK TALK"),
        lane("telegram", API, "SILENCE TALK SECRET", "BAD_UPLOAD YES TALK UPLOAD"),
        lane("telegram previews", API, "TALK SECRET COMMAND TALK"),
        lane("matrix", API, "TALK YES SECRET UPLOAD"),
        lane("telegram", WORKER, "TALK COMMAND TALK"),
        lane("web", SANDBOX, "COMMAND MERGE"),
        lane("matrix", CLAUDE, "TALK COMMAND"),
    ]
    return Plan(lanes, turns_in_a_life=(4, 8), deliveries=4)


def _draw_kinds(rng, agent, count):
    odds = IN_A_REPOSITORY if agent.has_repository else IN_A_FOLDER
    kinds = []
    while len(kinds) < count:
        kinds += rng.choices(list(odds), list(odds.values()))
        if kinds[-1] is Kind.SLOW_COMMAND:
            kinds.append(Kind.STEER)
        elif kinds[-1] is Kind.COMMAND and agent.has_repository and rng.random() < 0.8:
            kinds.append(Kind.MERGE)
    if agent.has_repository and count > 4:
        kinds[count - 2 :] = [Kind.BREAK, Kind.MERGE]
    return kinds[:count]
