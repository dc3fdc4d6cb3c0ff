"""Ways to break cauce, each with the count that must notice it and a small storm that shows it.

`python -m tests.chaos.sabotage NAME serve` is `cauce serve` with that one thing broken.
"""

import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from unittest.mock import patch

from tests.chaos import tally as names
from tests.chaos.plan import API, WORKTREE, Agent, Kind, Lane, Plan, Task


@dataclass
class Sabotage:
    """`broken` takes the place of `target`, and is given the real one as its first argument."""

    count: str
    target: str
    broken: Callable
    kind: Kind = Kind.TALK
    platform: str = "web"
    agent: Agent = API
    is_fatal: bool = False
    deliveries: int = 0

    def plan(self):
        then = Kind.MERGE if self.agent.has_repository else Kind.TALK
        tasks = [Task(0, self.kind, is_fatal=self.is_fatal), Task(1, then)]
        lanes = [Lane(self.platform, self.agent, [tasks])]
        return Plan(lanes, deliveries=self.deliveries, patience_secs=20)

    def commit(self):
        real = resolve_name(self.target)
        patch(self.target, lambda *args, **keys: self.broken(real, *args, **keys)).start()


async def _do_nothing(real, *args):
    return []


async def _take_every_message_for_new(real, inbox, message, done=False):
    job = resolve_name("cauce.store.inbox.Job")
    return await real(inbox, message, done) or job(message)


def _drop_a_word(real, reply, event):
    if "w3" not in getattr(event, "text", ""):
        real(reply, event)


def _raise_a_bug(real, *args):
    raise KeyError("a bug")


def _forget_that_a_tool_ran(real, facts):
    return real(replace(facts, acted=False))


def _hear_yes(real, request, text, free_text=True):
    return real(request, "yes", free_text)


def _let_silence_allow(real, request_id, allowed, *more):
    return real(request_id, True, *more)


def _hold_nothing_back(real, redactor, text):
    return real(redactor, text) + redactor.finish()


async def _send_the_file_as_it_is(real, policy, file, in_thread):
    cleared = await real(policy, file, in_thread)
    return type(cleared)(cleared.name, cleared.media_type, file.data)


async def _move_only_the_branch(real, git, ref, old, new):
    return (await git.run("update-ref", ref, new, old)).ok


async def _pass_every_check(real, *args, **keys):
    return (await real(*args, **keys))._replace(verdict="passed")


async def _acknowledge_and_drop(real, *args):
    return True


def _ignore_the_name(real, request):
    return uuid.uuid4().hex


_INBOX = "cauce.store.inbox.StoredInbox"
_WEBHOOKS = "cauce.gateway.triggers.webhooks"
SABOTAGES = {
    "a restart forgets the queue": Sabotage(
        names.UNANSWERED, f"{_INBOX}.unfinished", _do_nothing, is_fatal=True
    ),
    "a repeated message is answered again": Sabotage(
        names.DOUBLED, f"{_INBOX}.add", _take_every_message_for_new
    ),
    "a word is dropped": Sabotage(names.INCOMPLETE, "cauce.delivery.reply.Reply.add", _drop_a_word),
    "a turn hits a bug": Sabotage(
        names.ERRORS, "cauce.gateway.responder.Responder._run_turn", _raise_a_bug
    ),
    "a turn that ran a tool is replayed": Sabotage(
        names.RUN_TWICE,
        "cauce.gateway.responder.next_action",
        _forget_that_a_tool_ran,
        Kind.COMMAND,
        is_fatal=True,
    ),
    "no is heard as yes": Sabotage(
        names.UNPERMITTED, "cauce.gateway.approvals.read_answer", _hear_yes, Kind.NO
    ),
    "silence allows": Sabotage(
        names.UNPERMITTED, "cauce.gateway.approvals.Answer", _let_silence_allow, Kind.SILENCE
    ),
    "a preview shows the word being written": Sabotage(
        names.SECRET_CHARS,
        "cauce.output.redactor.Redactor.feed",
        _hold_nothing_back,
        Kind.SECRET,
        "telegram previews",
    ),
    "a file is not masked": Sabotage(
        names.SECRET_CHARS,
        "cauce.output.policy.OutputPolicy.file",
        _send_the_file_as_it_is,
        Kind.UPLOAD,
    ),
    "a merge moves the branch without its files": Sabotage(
        names.HALF_MERGED,
        "cauce.workspace.landing.advance",
        _move_only_the_branch,
        Kind.COMMAND,
        agent=WORKTREE,
    ),
    "a merge ignores the check": Sabotage(
        names.HALF_MERGED,
        "cauce.agent.work.merge.run_check",
        _pass_every_check,
        Kind.BREAK,
        agent=WORKTREE,
    ),
    "there is no outbox": Sabotage(names.FROZEN, f"{_INBOX}.save_slot", _do_nothing, is_fatal=True),
    "daemons are not swept": Sabotage(
        names.ORPHANS, "cauce.process.orphans.sweep", lambda real, mark: None, Kind.COMMAND
    ),
    "a delivery is acknowledged and dropped": Sabotage(
        names.FIRINGS_LOST, f"{_WEBHOOKS}.WebhookServer._store", _acknowledge_and_drop, deliveries=1
    ),
    "a delivery's name is ignored": Sabotage(
        names.FIRINGS_DOUBLED, f"{_WEBHOOKS}._key_of", _ignore_the_name, deliveries=1
    ),
}

if __name__ == "__main__":
    SABOTAGES[sys.argv.pop(1)].commit()
    resolve_name("cauce.cli.main.main")()
