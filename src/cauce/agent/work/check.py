"""The owner's `check`. It runs the agent's code, so it gets no more freedom than the agent has."""

import time
import uuid
from typing import NamedTuple

from msgspec.structs import replace

from cauce.agent.work.by_products import Aftermath, tidy_up
from cauce.agent.work.context import Work
from cauce.core.events import Notice
from cauce.core.processes import Completed
from cauce.core.race_steps import CheckResult
from cauce.core.requests import ask_to_run
from cauce.core.rules import Ruling
from cauce.core.settings import CheckSettings
from cauce.core.shortening import MAX_ERROR_CHARS, error_text
from cauce.core.work import Snapshot
from cauce.output import wording
from cauce.output.fences import code_span
from cauce.workspace.git import failure


class Outcome(NamedTuple):
    """What came of the check."""

    verdict: CheckResult
    text: str
    output: str = ""
    """The end of what it printed, if it failed."""
    changed_to: Snapshot | None = None
    """The folder afterwards, if files of the work were changed while it ran."""
    timed_out: bool = False


NO_CHECK = Outcome("none", "Nothing was checked: this agent has no `check`.")
STOPPED = Outcome("not run", "⏹ **Not checked**, as the turn was stopped.")
PUT_OFF = Outcome("not run", "⏳ **Not checked yet**, as a subagent is still at work.")


async def run_check(work: Work, state: Snapshot | None, is_allowed: bool = False) -> Outcome:
    """Check the folder, which is in that `state`. Raises `TurnInterrupted` at a stop."""
    check = work.spec.check
    if check is None:
        return NO_CHECK
    command = code_span(" ".join(check.command.split()))
    if not is_allowed and (refusal := await _refusal(work, check, command)):
        return Outcome("not run", f"⚠ **Not checked**: {refusal}")
    if state and await _has_changed(work, state):
        return Outcome("not run", "⚠ **Not checked**: the folder changed before the check began.")
    work.reporter.check_stop()
    await work.reporter.tell(Notice(f"🧪 Check {command}"))
    began, tasks_ran = time.monotonic(), bool(work.background.running)
    try:
        done, notes = await work.reporter.unless_stopped(_run(work, check))
    except OSError as error:
        return Outcome("not run", f"⚠ **Not checked**: bash did not start ({error.strerror}).")
    finally:
        took = wording.duration(time.monotonic() - began)
        aftermath = await tidy_up(work.folder, state, tasks_ran) if state else Aftermath([])
    warnings, changed_to = aftermath
    if done.ok:
        text = "\n\n".join([*warnings, f"✅ **Check passed** in {took}: {command}"])
        return Outcome("passed", text, changed_to=changed_to)
    failed = f"❌ **Check failed**: {command} {failure(done, check.timeout)}."
    output = f"{error_text(done.stdout)}\n{notes}".strip()
    return Outcome("failed", "\n\n".join([*warnings, failed]), output, changed_to, done.timed_out)


async def _refusal(work: Work, check: CheckSettings, shown: str) -> str:
    """Why it may not run, or nothing if it may. `shown` is its command as the room sees it."""
    mode = work.switch.mode
    if mode.planning and not work.turn.errand:
        return f"{shown} does not run by itself until a plan is approved."
    verdict = "allow" if work.sandbox else work.rules.judge_command(check.command)
    if verdict == "deny":
        return f"the agent's rules do not permit {shown}. Add it to `allowed_tools` or `ask_tools`."
    if verdict == "ask" or mode.asking == "ask":
        grants = () if mode.asking == "ask" else work.rules.command_grants(check.command)
        ruling = Ruling("ask", grants)
        request = ask_to_run(uuid.uuid4().hex, "check", check.command, ruling)
        if not await work.reporter.ask(replace(request, title="Run the check?")):
            return f"{shown} was not allowed."
    return ""


async def _has_changed(work: Work, state: Snapshot) -> bool:
    return (await work.folder.snapshot()).tree != state.tree


async def _run(work: Work, check: CheckSettings) -> tuple[Completed, str]:
    """Also returns what the sandbox has to say, such as a limit that was hit."""
    done = await (work.sandbox or work.spec.launcher).run(
        ["bash", "-c", check.command],
        cwd=work.folder.path,
        env=work.spec.env,
        timeout=check.timeout,
        max_output=MAX_ERROR_CHARS,
        merge_stderr=True,
        sweep=True,
    )
    notes = await work.sandbox.after_command() if work.sandbox else ""
    return done, notes
