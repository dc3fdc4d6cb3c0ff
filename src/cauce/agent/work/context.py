"""What the receipt, the check and the errands are given to work with."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from cauce.agent.work.reporter import Reporter
from cauce.core.background import Background
from cauce.core.environment import Environment
from cauce.core.errors import CauceError
from cauce.core.events import Checkpoint, Receipt
from cauce.core.modes import ModeSwitch
from cauce.core.processes import Launcher, Sandbox
from cauce.core.provider import Provider
from cauce.core.race_steps import CheckResult
from cauce.core.rules import Boundary
from cauce.core.session import Turn, spoken
from cauce.core.settings import CheckSettings
from cauce.core.state import ERRAND_REPORT, WorktreeRecord
from cauce.core.work import Seen, Snapshot
from cauce.output.scanner import Scanner
from cauce.permissions.tool_rules import ToolRules
from cauce.workspace.locks import claimed, locked
from cauce.workspace.snapshots import Snapshots
from cauce.workspace.workspace import Checkout, Workspace


@dataclass(frozen=True)
class WorkSpec:
    """What is the same for all of an agent's conversations."""

    check: CheckSettings | None
    env: Mapping[str, str]
    """The environment of the check."""
    launcher: Launcher
    boundary: Boundary
    environ: Environment
    scanner: Scanner


@dataclass(frozen=True)
class LastCheck:
    """What came of the check after a folder's last turn, on the tree that the turn left."""

    tree: str
    verdict: CheckResult
    timed_out: bool


class WorkFolder:
    """The folder that a session works in, from turn to turn. That session owns it.

    Until it is closed, `cauce worktrees prune` leaves the folder alone.
    """

    def __init__(self, workspace: Workspace, checkout: Checkout) -> None:
        self.workspace = workspace
        self.checkout = checkout
        self.is_past_limits = False
        """It is too large to record, and the room has been told."""
        self.is_left = False
        """Its work was merged or discarded, and the conversation has moved on."""
        self.left_changing: Snapshot | None = None
        """The last turn's closing snapshot, if background tasks went on in a folder of its own."""
        self.is_unchecked = False
        """Its check was put off, as a subagent was still at work."""
        self.last_check: LastCheck | None = None
        self._snapshots: Snapshots | None = None
        self._claim = ExitStack()
        if self.own_branch:
            with suppress(OSError):
                self._claim.enter_context(claimed(checkout.path, alone=False))

    @property
    def path(self) -> Path:
        return self.checkout.path

    @property
    def own_branch(self) -> str:
        """Empty if others work in the folder too."""
        return self.workspace.own_branch(self.checkout)

    @property
    def record(self) -> WorktreeRecord:
        return WorktreeRecord.read(self.checkout.state)

    @property
    def is_shared_worktree(self) -> bool:
        return bool(self.record.branch) and not self.own_branch

    def lock_for(self, turn: Turn) -> AbstractAsyncContextManager[None]:
        """In a shared worktree, turns run side by side, and an errand runs alone."""
        if not self.is_shared_worktree:
            return nullcontext()
        return locked(self.path, alone=_runs_alone(turn))

    def is_locked_for(self, turn: Turn) -> bool:
        if not self.is_shared_worktree:
            return False
        with claimed(self.path, alone=_runs_alone(turn)) as is_free:
            return not is_free

    async def snapshots(self) -> Snapshots:
        self._snapshots = self._snapshots or await self.workspace.snapshots(self.checkout)
        return self._snapshots

    async def snapshot(self) -> Snapshot:
        return await (await self.snapshots()).take()

    def close(self) -> None:
        self._claim.close()


def _runs_alone(turn: Turn) -> bool:
    return turn.errand is not None and turn.errand.kind != "ask"


@dataclass
class Work:
    """One turn's view of the conversation's work."""

    spec: WorkSpec
    turn: Turn
    folder: WorkFolder
    sandbox: Sandbox | None
    rules: ToolRules
    provider: Provider
    """Both are those of the model that the conversation uses."""
    switch: ModeSwitch
    reporter: Reporter
    background: Background
    end_processes: Callable[[], Awaitable[None]]
    """Ends the models' processes, and whatever their commands have left running."""

    @property
    def title(self) -> str:
        """For a commit or a pull request."""
        errand = self.turn.errand
        return errand.title if errand and errand.title else "Work from a conversation"

    @property
    def last_turn_id(self) -> str:
        """The id of the history's last turn. Empty if there is none."""
        turns = spoken(self.turn.history)
        return turns[-1].id if turns else ""

    def report_entry(self, report: str) -> dict[str, str]:
        """The entry by which a restart repeats the errand's report, and not the errand."""
        return ERRAND_REPORT.entry(f"{self.turn.id} {report}")

    async def store(self, entries: dict[str, str]) -> None:
        await self.reporter.tell(Checkpoint(entries))

    async def snapshot_if_current(self, snapshots: Snapshots) -> Snapshot:
        """The folder now. Raises if the errand came by the button of a receipt for other work."""
        now = await snapshots.take()
        errand = self.turn.errand
        if errand and errand.tree not in ("", now.tree):
            raise CauceError(
                "The folder has changed since that receipt, so nothing was done. "
                f"`/{errand.kind}` acts on the work as it is now."
            )
        return now

    def receipt(
        self, text: str, now: Snapshot, output: str = "", commands: tuple[str, ...] = ()
    ) -> Receipt:
        """With the buttons that suit this folder, unless `commands` names others."""
        record = self.folder.record
        about = self.last_turn_id if self.turn.errand else self.turn.id
        if not about:
            return Receipt(text, output)
        return Receipt(text, output, commands or record.receipt_commands, Seen(about, now.tree))
