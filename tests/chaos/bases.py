"""Whether a repository's base, its checked-out `main`, is as a merge must leave it."""

from tests.chaos.folders import git, number_of

_LEFTOVERS = ("index.lock", "HEAD.lock", "MERGE_HEAD", "refs/heads/main.lock")


def faults_of(repository):
    """Call it while no merge runs. It is sound if this is empty."""
    faults = [f"{name} is left" for name in _LEFTOVERS if (repository / ".git" / name).exists()]
    if status := git(repository, "status", "--porcelain"):
        faults.append(f"its files are not those of its commit: {status}")
    if git(repository, "log", "--format=%h", "main", "--", "broken"):
        faults.append("it holds work that fails the check")
    return faults


def tasks_in(repository):
    """The numbers of those whose work is in the base."""
    names = git(repository, "ls-tree", "--name-only", "main").split()
    return {number_of(name) for name in names if name.startswith("ran-")}
