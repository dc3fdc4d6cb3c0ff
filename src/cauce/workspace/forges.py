"""Opens a pull request through `gh` or `glab`, or makes the link at which a person can."""

import re
import shutil
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, urlencode

from cauce.core.shortening import error_text
from cauce.workspace.git import Git

CLI_SECONDS = 60.0

_REMOTE = re.compile(
    r"(?:(?P<web>https?)://(?:[^/]*@)?(?P<site>[\w.:-]+)/"
    r"|(?:ssh|git)://(?:[^/]*@)?(?P<server>[\w.-]+)(?::\d+)?/"
    r"|(?:[^/@]*@)?(?P<host>[\w.-]+):(?!//)/?)"
    r"(?P<path>[\w./~-]+?)(?:\.git)?/?"
)
_REQUEST = re.compile(r"https?://[\w.:/~-]+/(?:pull|merge_requests)/\d+")
_OFFERED = re.compile(r"(?m)^remote:\s+(https?://[\w.:/~%?&=-]+)\s*$")
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}


class Opened(NamedTuple):
    """What a forge's program made of the request."""

    url: str = ""
    problem: str = ""
    """What it said, if it failed. Both are empty if there is no such program."""


@dataclass(frozen=True)
class PullRequest:
    """One that is to be opened, for a branch that has been pushed."""

    remote_url: str
    branch: str
    base: str
    """Empty for the remote's default branch."""
    title: str
    body: str

    @property
    def site(self) -> str:
        """The repository's page, without any password of the remote. Empty for a local path."""
        found = _REMOTE.fullmatch(self.remote_url)
        if found is None:
            return ""
        host = found["site"] or found["server"] or found["host"]
        return f"{found['web'] or 'https'}://{host}/{found['path']}"

    def link(self, said_at_push: str) -> str:
        """The page that opens it. Empty if none is known."""
        if "gitlab" in self._host:
            fields = {"merge_request[source_branch]": self.branch}
            if self.base:
                fields["merge_request[target_branch]"] = self.base
            return f"{self.site}/-/merge_requests/new?{urlencode(fields)}"
        if "github" in self._host:
            compared = f"{self.base}...{self.branch}" if self.base else self.branch
            return f"{self.site}/compare/{quote(compared)}?expand=1"
        offered = _OFFERED.search(said_at_push)
        return offered[1] if offered else self.site

    async def open(self, git: Git) -> Opened:
        """`git` is the user's repository, with the user's environment."""
        problem = ""
        for program, arguments in self._commands().items():
            if not (binary := shutil.which(program, path=git.env.get("PATH"))):
                continue
            env = {**git.env, **_QUIET}
            done = await git.launcher.run(
                [binary, *arguments], cwd=git.cwd, env=env, timeout=CLI_SECONDS, merge_stderr=True
            )
            said = error_text(done.stdout)
            urls = _REQUEST.findall(said)
            if urls and (done.ok or "already exists" in said):
                return Opened(urls[-1])
            problem = problem or said or f"{program} gave no address."
        return Opened(problem=problem)

    @property
    def _host(self) -> str:
        return self.site.partition("://")[2].partition("/")[0].lower()

    def _commands(self) -> dict[str, list[str]]:
        """Each value is joined to its flag, so that none can be read as another flag."""
        title = f"--title={self.title}"
        gh = ["pr", "create", f"--head={self.branch}", title, f"--body={self.body}"]
        glab = ["mr", "create", f"--source-branch={self.branch}", title, "--yes"]
        glab.append(f"--description={self.body}")
        if self.base:
            gh.append(f"--base={self.base}")
            glab.append(f"--target-branch={self.base}")
        if "." in self._host:  # Else it is an alias of ssh's, which they look up by themselves.
            gh.append(f"--repo={self.site}")
            glab.append(f"--repo={self.site}")
        if "gitlab" in self._host:
            return {"glab": glab}
        return {"gh": gh} if "github" in self._host else {"gh": gh, "glab": glab}
