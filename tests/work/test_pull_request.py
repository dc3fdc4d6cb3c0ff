"""`/pr`, on a bare repository, and with stand-ins that take the flags of the real gh and glab."""

import json
import os
import sys

import pytest

from cauce.workspace.forges import PullRequest
from tests.support.desk import commit, kinds
from tests.support.samples import leaks, secrets
from tests.support.sandbox import sh

STAND_IN = """#!{python}
import argparse, json, os, sys
is_gh = sys.argv[0].endswith("gh")
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("noun", choices=["pr" if is_gh else "mr"])
parser.add_argument("verb", choices=["create"])
# With no terminal, both refuse to go on without a title and a body.
for flag in ["--title", "--body" if is_gh else "--description"]:
    parser.add_argument(flag, required=True)
for flag in ["--head", "--base"] if is_gh else ["--source-branch", "--target-branch"]:
    parser.add_argument(flag)
parser.add_argument("--repo")
if not is_gh:
    parser.add_argument("--yes", action="store_true", required=True)
given = vars(parser.parse_args())
url = "https://forge.test/o/r/" + ("pull/7" if is_gh else "-/merge_requests/7")
if "FORGE_TOKEN" not in os.environ:
    sys.exit("To get started, please log in")
if os.path.exists({log!r}):
    sys.exit("a pull request for that branch already exists:\\n" + url)
json.dump(given | dict(env=dict(os.environ)), open({log!r}, "w"))
print(url)
"""


@pytest.fixture
def remote(repository, tmp_path, monkeypatch):
    """`remote.at(url)` gives it an address, which git is told to read as its path."""

    class Remote:
        path, log = tmp_path / "remote.git", tmp_path / "forge.json"

        def at(self, url):
            sh(repository, f"git remote set-url origin {url}")
            sh(repository, f"git config url.{self.path}.insteadOf {url}")

        def install(self, program):
            file = tmp_path / "bin" / program
            file.write_text(STAND_IN.format(python=sys.executable, log=str(self.log)))
            file.chmod(0o755)

        @property
        def branches(self):
            return sh(self.path, "git for-each-ref --format='%(refname:short)'").split()

    (tmp_path / "bin").mkdir()
    for program in ("gh", "glab"):  # So that the real ones of this machine are never started.
        (tmp_path / "bin" / program).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / "bin" / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    sh(repository, f"git init -q --bare {Remote.path} && git remote add origin {Remote.path}")
    sh(repository, "git push -qu origin main")
    return Remote()


@kinds("linked", "clone")
async def test_it_pushes_from_the_host_and_opens_it(
    desk, remote, repository, tmp_path, monkeypatch
):
    remote.at("git@github.com:o/r.git")
    remote.install("gh")
    monkeypatch.setenv("FORGE_TOKEN", "made-up")
    (hook := repository / ".git/hooks/pre-push").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    sh(repository, "git tag -am Private v1; git config push.followTags true")
    async with desk("sonnet", check="echo broken; false") as room:
        await room.agent_runs("echo 1 >b", "--web @everyone")
        said = await room.talk("/pr")
        assert "https://forge.test/o/r/pull/7" in said and "Check failed" in said
        branch, _ = remote.branches
        given = json.loads(remote.log.read_text())
        assert (given["head"], given["base"], given["title"]) == (branch, "main", "--web @everyone")
        assert given["repo"] == "https://github.com/o/r" and "Check failed" in given["body"]
        assert "ANTHROPIC_API_KEY" not in given["env"] and not (tmp_path / "ran").exists()
        await room.talk("/undo")
        await room.agent_runs("echo 2 >b")
        assert "pull/7" in await room.talk("/pr")
        assert sh(remote.path, f"git show {branch}:b") == "2"
        sh(repository, f"git push -qf --no-verify origin main:{branch}")
        await room.talk("/undo")
        await room.agent_runs("echo 3 >b")
        theirs = commit(repository, "touch theirs")
        sh(repository, f"git push -q --no-verify origin main:{branch}")
        assert "The push failed" in await room.talk("/pr")
    assert sh(remote.path, f"git rev-parse {branch}") == theirs


async def test_glab_or_else_the_link(desk, remote, monkeypatch):
    remote.at("https://me:hunter2@gitlab.example/group/sub/r.git")
    remote.install("glab")
    async with desk() as room:
        await room.agent_runs("touch b")
        said = await room.talk("/pr")
        assert "https://gitlab.example/group/sub/r/-/merge_requests/new?" in said
        assert "please log in" in said and "Nothing was checked" in said and "hunter2" not in said
    monkeypatch.setenv("FORGE_TOKEN", "made-up")
    async with desk(room=room):
        assert "merge_requests/7" in await room.talk("/pr")
    assert json.loads(remote.log.read_text())["target_branch"] == "main"


@kinds("worker")
async def test_on_a_worker(desk, remote):
    async with desk() as room:
        await room.agent_runs("touch b")
        assert "Pushed" in await room.talk("/pr")
    assert len(remote.branches) == 2


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("git@github.com:o/r.git", "https://github.com/o/r/compare/main...cauce/x?expand=1"),
        ("ssh://git@github.com:22/o/r", "https://github.com/o/r/compare/main...cauce/x?expand=1"),
        ("https://u:p@w@code.example:8443/o/r.git/", "https://code.example:8443/o/r"),
        ("/srv/git/r.git", ""),
        ("file:///srv/git/r.git", ""),
    ],
)
def test_the_link_of_each_form_of_remote(url, link):
    assert PullRequest(url, "cauce/x", "main", "", "").link("") == link


@pytest.mark.parametrize(
    ("script", "place"),
    [
        ("echo {0} >b", "`b`"),
        ("echo {0} >b; git add b; git commit -qm B; git rm -q b; touch c", "`b`"),
        ("touch b; git add b; git commit -qm B -m {0}", "the message"),
        ("printf '\\0 {0}' >b", "`b`"),
        ("touch {0}", "[redacted]"),
    ],
)
async def test_it_stops_at_a_secret_in_any_commit(script, place, desk, remote):
    token, core = secrets()["GitHub"]
    async with desk() as room:
        await room.agent_runs(script.format(token))
        said = await room.talk("/pr")
    assert "Nothing was pushed" in said and place in said
    assert remote.branches == ["main"] and not leaks(core, str(room.frames))


async def test_a_secret_that_the_remote_has_already_is_no_obstacle(desk, remote, repository):
    commit(repository, f"echo {secrets()['GitHub'][0]} >old")
    async with desk() as room:
        await room.agent_runs("rm old")
        assert "Nothing was pushed" in await room.talk("/pr")
        sh(repository, "git push -q")
        assert "Pushed" in await room.talk("/pr")


async def test_it_asks_about_what_is_trusted(desk, remote):
    async with desk() as room:
        await room.agent_runs("echo line >.mcp.json")
        assert "+line" in await room.talk("/pr")
        await room.talk("no")
    assert remote.branches == ["main"]


async def test_a_password_in_a_file_of_an_older_encoding_stops_it(desk, remote):
    password = secrets()["GitHub"][1][:16]
    async with desk() as room:
        await room.agent_runs(f"printf '# contrase\\361a\\nDB_PASSWORD={password}\\n' >settings")
        assert "secret in `settings`" in await room.talk("/pr")


async def test_the_persons_own_commits_are_searched_and_told(desk, remote, repository):
    sh(repository, "git update-ref -d refs/remotes/origin/main")
    commit(repository, f"echo {secrets()['GitHub'][0]} >token")
    async with desk() as room:
        await room.agent_runs("touch b")
        assert "secret in `token`" in await room.talk("/pr")
        await room.talk("/new")
        sh(repository, "git reset -q --hard HEAD^; git switch -qc only-here")
        commit(repository, "touch diary")
        remote.at("git@github.com:o/r.git")
        await room.agent_runs("touch b")
        said = await room.talk("/pr")
        assert "the remote lacked went with it: 1." in said and "only-here" not in said
        assert "stays on the remote" in await room.talk("/undo")


async def test_no_secret_is_in_the_title_or_the_body(desk, remote, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", "made-up")
    remote.at("git@github.com:o/r.git")
    remote.install("gh")
    token, secret = secrets()["GitHub"]
    async with desk(check=f"true {token}") as room:
        await room.agent_runs("touch b", f"Use {token}")
        assert "Pushed" in await room.talk("/pr")
    assert "[redacted]" in remote.log.read_text() and secret not in remote.log.read_text()
