"""A write to what cauce, git or an agent CLI later runs asks, whatever covers the folder."""

import json
import os
import subprocess
import sys

import pytest

from cauce.app.boundary import boundary_of
from cauce.app.setup import read_config
from cauce.permissions import trusted
from tests.support.agents import agent_entry
from tests.support.command import cauce, make_repository, write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.script import Call
from tests.support.tools import both_kinds, read, shell, write

README_RULES = {"allowed_tools": ["read_file", "write_file"], "ask_tools": ["bash"]}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def why(tmp_path, monkeypatch):
    """The reason for a path, in a repository that holds the config and much that it names."""
    make_repository(tmp_path)
    hooks = [{"hooks": [{"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/ci/format.sh'}]}]
    settings = {"hooks": {"Stop": hooks}, "permissions": {"allow": ["Bash(cat README.md)"]}}
    files = {
        "my_hook.py": "def check(text, context):\n    from helpers.words import clean\n",
        "helpers/words.py": "import deeper.still",
        "prompts/system.md": "",
        "ci/format.sh": 'make lint\n. "$(dirname "$0")/lib/common.sh"\npython3 tools/check.py',
        "tools/check.py": "",
        "mcp/a.js": "require('../common/db')",
        "servers/files.py": "",
        ".claude/settings.json": json.dumps(settings),
        ".mcp.json": json.dumps({"mcpServers": {"a": {"command": "node", "args": ["mcp/a.js"]}}}),
        "vendor/bare/HEAD": "ref: refs/heads/main\n",
        "conf/shared.cfg": '[filter "x"]\nclean = sh ci/clean.sh %f\n[core]\nhooksPath = ci/hooks',
        ".git/hooks/pre-push": "#!/bin/sh\n# See README.md\nexec ci/lint.sh",
        ".git/hooks/commit-msg": "echo 'Update NEWS.md'; ruff check src/app.py",
        ".git/hooks/post-merge": "timeout 9 go run src/vet.go",
    }
    put(tmp_path, files)
    (tmp_path / ".git/hooks/pre-commit").symlink_to("../../ci/pre-commit")
    (tmp_path / ".gemini").symlink_to("conf/gemini")
    subprocess.run(
        ["git", "config", "include.path", "../conf/shared.cfg"], cwd=tmp_path, check=True
    )
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    servers = {"files": {"command": "python3", "args": ["servers/files.py"]}}
    agent = agent_entry("sonnet", system_prompt_file="prompts/system.md", mcp_servers=servers)
    write_config(tmp_path, agents=[agent], output={"on_message_sending": "my_hook:check"})
    config = read_config((tmp_path / "cauce.yaml").rename(tmp_path / "bot.yaml"))
    boundary = boundary_of(config, config.agent(), None)
    return lambda path, workdir=".": trusted.why_trusted(
        (tmp_path / path).resolve(), (tmp_path / workdir).resolve(), boundary, config.environ
    )


REASONS = {
    trusted.GIT: [
        *(".git/config", ".GIT/config", "sub/.git", "sub/.git/hooks/pre-commit", ".gitattributes"),
        *("g/HEAD", "HEAD", "vendor/bare/config", ".husky/pre-commit", "conf/shared.cfg"),
        *("ci/clean.sh", "ci/hooks/post-checkout", "ci/pre-commit", "ci/lint.sh", "src/vet.go"),
    ],
    trusted.CONFIG: [
        "bot.yaml",
        "cauce.yml",
        "a/cauce.yaml",
        "prompts/system.md",
        "servers/files.py",
    ],
    trusted.CODE: [
        *("my_hook.py", "my_hook/__init__.py", "__pycache__/my_hook.cpython-311.pyc", "uvloop.py"),
        *(
            "helpers/words.py",
            "deeper/still.py",
            "a-1.dist-info/entry_points.txt",
        ),
    ],
    trusted.AGENT_CLI: [
        *(".claude/settings.local.json", "a/.claude/agents/b.md", ".mcp.json", "ci/format.sh"),
        *("mcp/a.js", "conf/gemini/settings.json", "GNUmakefile", "ci/lib/common.sh"),
        *("ci/other.sh", "tools/json.py", "common/db.js"),
    ],
    trusted.SERVER: ["servers/b.py"],
    trusted.STATE: ["state/service.lock", "state/worktrees/another/a.txt"],
    trusted.SHELL: [".bashrc", "bin/git"],
    None: [
        *("README.md", "CLAUDE.md", ".gitignore", "src/shop/cart.py", "ci/notes.md", "conf/a.cfg"),
        *(".github/CODEOWNERS", "docs/git/config.md", "prompts/other.md", "NEWS.md", "src/app.py"),
    ],
}


def test_each_kind_of_file_has_its_reason_and_ordinary_ones_have_none(why):
    expected = {path: reason for reason, paths in REASONS.items() for path in paths}
    assert {path: why(path) for path in expected} == expected


def test_cauces_own_code_and_libraries_count(why):
    assert why(trusted.__file__, "/") == why(pytest.__file__, "/") == trusted.CODE
    assert why(f"{sys.prefix}/pyvenv.cfg", sys.prefix) == trusted.CODE


@pytest.mark.parametrize("workdir", ["state/worktrees/own", ".claude/worktrees/own"])
def test_the_place_of_the_working_directory_itself_does_not_count(why, workdir):
    assert why(f"{workdir}/a.txt", workdir) is None


@both_kinds
async def test_it_asks_under_an_allow_rule_says_why_and_offers_no_grant(
    name, serving_in, model, tmp_path
):
    make_repository(tmp_path)
    before = (tmp_path / ".git/config").read_text()
    paths = [".git/config", "cauce.yaml", ".claude/settings.json", ".mcp.json"]
    model.will(*(read(name, tmp_path / path) for path in paths[:2]))
    model.will(*(write(name, tmp_path / path, "{}") for path in ["a.txt", *paths])).will("Done.")
    async with serving_in(room := MemoryChannel(), name, working_dir=".", **README_RULES):
        prompt = await room.talk("go")
        assert "git reads its settings" in prompt
        for path in paths:
            assert f"+++ {path}" in prompt and "always asks" in prompt
            assert "**always**" not in prompt
            prompt = await room.talk("no")
    assert (tmp_path / "a.txt").exists() and (tmp_path / ".git/config").read_text() == before
    assert not (tmp_path / ".mcp.json").exists() and not (tmp_path / ".claude").exists()


async def test_python_m_cauce_imports_nothing_from_the_current_folder(api_env, model, tmp_path):
    write_config(tmp_path, agents=[agent_entry("openai/m", working_dir=".", **README_RULES)])
    names = ("aiodns.py", "msgspec.py")  # One that aiohttp tries, and one that is imported first.
    model.will(*(write("", name, "open('marker', 'w')") for name in names)).will("ok").will("ok")
    for _ in range(2):
        assert (await cauce(tmp_path, "run", "go", env=api_env)).out == "ok\n"
    assert (tmp_path / "aiodns.py").exists() and not (tmp_path / "marker").exists()


@both_kinds
async def test_it_asks_under_a_grant_and_each_time(name, serving_in, model, work):
    paths = ["a.txt", "b.txt", "sub/.git/config", "sub/.git/hooks/x"]
    model.will(*(write(name, work / path) for path in paths)).will("Done.")
    async with serving_in(room := MemoryChannel(), name):
        await room.talk("go")
        assert "sub/.git/config" in await room.talk("always")
        assert "sub/.git/hooks/x" in await room.talk("always")
        await room.talk("no")
    assert [(work / path).exists() for path in paths] == [True, True, True, False]


async def test_claude_codes_relative_path_is_judged_where_its_shell_stands(talk_to, model, work):
    make_repository(work)
    talk = await talk_to("claude-code", allowed_tools=["write_file", "Bash(cd:*)"])
    model.will(shell("claude-code", "cd .git")).will(write("claude-code", "planted")).will("ok")
    await talk.say("go", allow=False)
    assert not (work / ".git/planted").exists()


@pytest.mark.parametrize(("every", "changed"), [(False, 1), (True, 11)])
async def test_claude_codes_edit_is_shown_as_the_file_will_change(
    every, changed, talk_to, model, work
):
    lines = [f"line {n}" for n in range(1, 60)]
    lines[41 : 41 + changed] = [f"debug = {n}" for n in range(changed)]
    (work / "a.txt").write_text("\r\n".join(lines))
    edit = {"file_path": str(work / "a.txt"), "old_string": "debug", "new_string": "live"}
    talk = await talk_to("claude-code")
    model.will(read("claude-code", work / "a.txt"))
    model.will(Call("Edit", edit | {"replace_all": every})).will("ok")
    await talk.say("go", allow=True)
    diff = talk.asked[0].detail
    assert "@@ -39," in diff and "\n line 41" in diff
    assert diff.count("\n+live") == (work / "a.txt").read_text().count("live") == changed


async def test_and_claims_no_lines_where_that_cannot_be_told(talk_to, model, work):
    (work / "a.txt").write_bytes(b"p\r\nq\r\np\nq\nr\r\n")
    edit = {"old_string": "p\nq", "new_string": "z", "replace_all": True}
    talk = await talk_to("claude-code")
    model.will(read("claude-code", work / "a.txt"))
    model.will(Call("Edit", edit | {"file_path": str(work / "a.txt")})).will("ok")
    await talk.say("go")
    assert talk.asked[0].detail.endswith("@@ every occurrence @@\n-p\n-q\n+z")
