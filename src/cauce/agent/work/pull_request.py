"""`/pr`: pushes the work from the user's own repository, and opens a pull request for it."""

from cauce.agent.work import receipt
from cauce.agent.work.check import run_check
from cauce.agent.work.closing import branch_of
from cauce.agent.work.context import Work
from cauce.agent.work.review import Review
from cauce.core.errors import CauceError
from cauce.core.events import Receipt
from cauce.core.state import LEARNT, PUSHED
from cauce.output import wording
from cauce.output.fences import code_span
from cauce.output.learnt import Learnt
from cauce.output.scanner import Scanner
from cauce.workspace.branch import Branch
from cauce.workspace.commit_scan import secret_in
from cauce.workspace.forges import Opened, PullRequest


async def open_pull_request(work: Work) -> Receipt:
    branch = await branch_of(work)
    remotes, reporter, state = branch.remotes, work.reporter, work.turn.state
    remote, base = await remotes.branch_for(branch.base_ref)
    now = await work.snapshot_if_current(branch.snapshots)
    commit = await branch.commit(now, work.title)
    fork = await branch.fork_point(commit, work.folder.record.base)
    if not await branch.changed_paths(fork, commit):
        return Receipt("There is nothing to push: this conversation has changed nothing.")
    scanner = work.spec.scanner.knowing(Learnt(LEARNT.read(state)))
    await reporter.unless_stopped(_refuse_secrets(branch, remote, commit, scanner))
    await Review(work, branch, "Push").allow(fork, commit)
    outcome = await run_check(work, now)
    reporter.check_stop()
    theirs = await remotes.commits_it_lacks(remote, fork)
    if not await branch.repository.commit(f"refs/remotes/{remote}/{base}"):
        base = ""  # The remote has no such branch, so its default one stands in.
    await branch.point_at(commit)
    said = await remotes.push(remote, commit, branch.name, PUSHED.read(state))
    await work.store(PUSHED.entry(commit))
    changes = await branch.snapshots.changes(fork, commit, find_renames=True)
    heading = receipt.heading(changes)
    body = scanner.mask("\n\n".join([heading, receipt.file_list(changes), outcome.text]))
    request = PullRequest(await remotes.url_of(remote), branch.name, base, work.title, body)
    opened = await request.open(remotes.git)
    parts = [f"📤 **Pushed {code_span(branch.name)} to {code_span(remote)}**: {heading}."]
    if theirs:
        parts.append(f"⚠ Commits of your base that the remote lacked went with it: {theirs:,}.")
    parts += _where_it_is(opened, request.link(said))
    return Receipt("\n\n".join([*parts, outcome.text]), outcome.output)


def _where_it_is(opened: Opened, link: str) -> list[str]:
    if opened.url:
        return [f"The pull request: <{opened.url}>"]
    parts = ["That remote has no web page that cauce knows, so open the pull request there."]
    if link:
        parts = [f"Open the pull request at <{link}>"]
    if opened.problem:
        parts.append(f"⚠ It was not opened for you: {code_span(' '.join(opened.problem.split()))}")
    return parts


async def _refuse_secrets(branch: Branch, remote: str, commit: str, scanner: Scanner) -> None:
    """Raises at a secret in any commit that the remote lacks, the agent's or the user's."""
    await branch.remotes.fetch_if_unknown(remote)
    revisions = [commit, "--not", f"--remotes={remote}"]
    if found := await secret_in(branch.repository, revisions, scanner):
        place = wording.file_name(found.path) if found.path else "the message"
        raise CauceError(
            f"Nothing was pushed: there seems to be a secret in {place} of the commit "
            f"{code_span(found.commit[:10])}. It must be in no commit, so use `/undo`, or ask "
            "the agent to rewrite them."
        )
