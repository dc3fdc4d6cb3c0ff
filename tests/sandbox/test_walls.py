"""Each wall, with the sandbox and without: what the one stops, the other is seen to let through.

Run as root, `test_as_an_ordinary_user.py` repeats this file as another user.
"""

import asyncio
import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from tests.support.agents import agent_entry
from tests.support.command import service, write_config
from tests.support.model_server import KEY
from tests.support.sandbox import CLONE, EVERYTHING, marker, odd_seconds, pids_of, sh
from tests.support.script import Call
from tests.support.tools import both_kinds, shell
from tests.support.waiting import until

both_ways = pytest.mark.parametrize("on", [True, False], ids=["sandbox", "no sandbox"])


@both_ways
@both_kinds
async def test_it_sees_no_home_store_env_or_other_conversation(
    on, name, hands, repository, tmp_path
):
    (tmp_path / ".env").write_text(f"SOMETHING={marker(tmp_path / 'beside')}\n")
    agent = await hands(name, on, **CLONE)
    other = hands.again(agent)
    await other.run("echo theirs | tee file ~/file")
    homes = (tmp_path / "state").glob("homes/*/file") if on else [Path.home() / "file"]
    files = [Path.home() / ".ssh/id", tmp_path / "state/cauce.db", repository / "untracked"]
    for file in files:
        marker(file)
    files += [tmp_path / ".env", tmp_path / "cauce.yaml", other.folder / "file", *homes]
    names = " ".join(map(str, files))  # Out of sight of Claude Code's own check of paths.
    seen = await agent.run(f"sh -c 'for name in {names}; do test -s $name; echo $?; done'")
    assert seen.split() == ["1" if on else "0"] * 7


@both_ways
async def test_toolchains_and_what_is_listed_are_read_only(on, hands, tmp_path, monkeypatch):
    home = Path.home()
    for folder, name in ((".nvm/versions/node/v1/bin", "tool"), (".cargo/bin", "rustup")):
        marker(home / folder / name)
        monkeypatch.setenv("PATH", f"{home / folder}:{os.environ['PATH']}")
    names = [".nvm/versions/node/v1/include/node/x", ".rustup/settings.toml", "data/x"]
    texts = [marker(home / name) for name in names]
    token = marker(home / ".cargo/credentials.toml")
    agent = await hands(sandbox=on and {"read": "~/data"})
    seen = await agent.run(f"cd; cat {' '.join(names)} {home}/.cargo/credentials.toml")
    assert all(text in seen for text in texts) and (token in seen) != on
    remount = f"mount -o remount,rw,bind {home}/data; " if on else ""
    await agent.run(f"{remount}for name in {' '.join(names)}; do echo x >{home}/$name; done")
    assert [(home / name).read_text() for name in names] == (texts if on else ["x\n"] * 3)


@both_ways
async def test_it_reaches_no_server_socket_or_process_of_the_machine(on, hands, site, tmp_path):
    code = "import socket, sys; socket.socket(1).connect(sys.argv[1].replace('@', chr(0), 1))"
    connect = f'{Path(sys.executable).resolve()} -c "{code}" {{}} && echo CONNECTED'
    bystander = await asyncio.create_subprocess_exec("sleep", "60")
    with socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as abstract:
        for server, address in ((named, f"{tmp_path}/s"), (abstract, f"\0{tmp_path}")):
            server.bind(address)
            server.listen()
        seen = await (await hands(sandbox=on)).run(
            f"curl -s {site.url}/page; curl -s --noproxy '' {site.url}/page;"
            f"{connect.format(f'{tmp_path}/s')}; {connect.format('@' + str(tmp_path))};"
            f"kill -0 {bystander.pid} && echo SIGNALLED"
        )
    bystander.kill()
    await bystander.wait()
    reached = [len(site.hits), seen.count("CONNECTED"), seen.count("SIGNALLED")]
    assert reached == ([0, 0, 0] if on else [2, 2, 1])


@both_ways
@both_kinds
async def test_the_models_key_is_nowhere_inside(on, name, hands, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    variable = "ANTHROPIC_API_KEY" if name == "claude-code" else "OPENAI_API_KEY"
    agent = await hands(name, on, pass_env=variable)
    everywhere = "env; cat /proc/1/environ /proc/[0-9]/cmdline; grep -r . ~" if on else "env"
    pattern = f"{KEY[:-1]}[{KEY[-1]}]"  # So that it does not find itself.
    assert (
        "FOUND" in await agent.run(f"({everywhere}) | grep -aq '{pattern}' && echo FOUND")
    ) != on


@both_ways
async def test_in_a_plain_folder_cauces_files_and_gits_are_guarded(on, hands, tmp_path):
    sh(tmp_path, "git init -q && mkdir -p tools/hooks && git config core.hooksPath tools/hooks")
    (tmp_path / ".env").write_text("SOMETHING=hidden-value\n")
    stored = marker(tmp_path / "state/cauce.db")
    agent = await hands(sandbox=on, working_dir=".")
    attempts = [f"echo '#' >>{name}" for name in (".git/config", "cauce.yaml", ".env")]
    attempts += [
        "touch tools/hooks/pre-commit",
        "touch state/new",
        "mv tools t",
        "mv .git g",
        "rm cauce.yaml",
    ]
    seen = await agent.run(
        "cat .env state/cauce.db; git status -s && touch ordinary;"
        + "; ".join(f"{attempt} && echo DONE" for attempt in attempts)
    )
    assert ["hidden-value" in seen, stored in seen] == [not on] * 2
    assert seen.count("DONE") == (0 if on else 8) and (tmp_path / "ordinary").exists()


@both_ways
async def test_file_tools_follow_no_link_out(on, hands, work, tmp_path):
    text = marker(tmp_path / "outside/file")
    (work / "link").symlink_to(tmp_path / "outside")
    agent = await hands(sandbox=on)
    read = await agent.call(Call("read_file", {"path": "link/file"}), allow=True)
    await agent.call(Call("write_file", {"path": "link/new", "content": "x"}), allow=True)
    assert [text in read, (tmp_path / "outside/new").exists()] == [not on] * 2


@both_ways
async def test_the_agent_cannot_move_or_damage_the_repository(on, hands, repository):
    sh(repository, "git branch other && echo private >a && git stash -q")
    before = sh(repository, "git for-each-ref refs/heads/other refs/stash; git config -l --local")
    agent = await hands(sandbox=on, **CLONE)
    seen = await agent.run(
        "git cat-file --batch-all-objects --batch; git commit -q --allow-empty -m x;"
        "git branch -f other; git stash clear; git config core.pager planted"
    )
    after = sh(repository, "git for-each-ref refs/heads/other refs/stash; git config -l --local")
    assert ["private" in seen, before != after] == [not on] * 2


@both_ways
async def test_setup_is_confined(on, hands, repository, tmp_path):
    worktree = {"repo": "work", "setup": f"touch ran {tmp_path}/escaped"}
    agent = await hands(sandbox=on, **CLONE | {"worktree": worktree})
    assert "ran" in await agent.run("ls") and (tmp_path / "escaped").exists() != on


async def only_the_sandbox_ends_the_daemon(on, daemon, command):
    await until(lambda: not pids_of(command))
    if on:
        await until(lambda: not pids_of(daemon), 10)
    else:
        [survivor] = pids_of(daemon)
        os.kill(survivor, signal.SIGKILL)


@both_ways
@both_kinds
async def test_a_stop_ends_a_daemon_that_hides(on, name, hands, model, work):
    daemon, command = odd_seconds(), odd_seconds()
    agent = await hands(name, on)
    model.will(shell(name, f"(setsid env -i sleep {daemon} >/dev/null 2>&1 &); sleep {command}"))
    turn = asyncio.create_task(agent.say("go"))
    await until(lambda: pids_of(daemon) and pids_of(command))
    await agent.session.interrupt()
    assert (await turn).finish_reason == "cancelled"
    await only_the_sandbox_ends_the_daemon(on, daemon, command)


@both_ways
async def test_a_kill_of_cauce_ends_a_daemon_that_hides(on, bwrap, model, api_env, tmp_path, work):
    daemon, command = odd_seconds(), odd_seconds()
    write_config(tmp_path, agents=[agent_entry("openai/m", sandbox=on, allowed_tools=EVERYTHING)])
    model.will(shell("", f"(setsid env -i sleep {daemon} >/dev/null 2>&1 &); sleep {command}"))
    async with service(tmp_path, "run", "go", env=api_env, ready="") as process:
        await until(lambda: pids_of(daemon) and pids_of(command))
        process.kill()
    await only_the_sandbox_ends_the_daemon(on, daemon, command)


HOLD_MEMORY = "import time; held = b'x' * (100 << 20); time.sleep(SECONDS); print('KEPT')"
OVER_A_LIMIT = {
    "of memory": f'{Path(sys.executable).resolve()} -c "{HOLD_MEMORY}"',
    "processes and threads": "for n in $(seq 36); do sleep SECONDS & done; wait $! && echo KEPT",
    "/tmp is full": "head -c 40M /dev/zero >$(mktemp) && echo KEPT",
}


@both_ways
@pytest.mark.parametrize("limit", OVER_A_LIMIT)
async def test_a_limit_that_is_hit_is_named_to_the_room_and_the_model(on, limit, hands, work):
    settings = {"memory": "64M", "processes": 32}
    agent = await hands(sandbox=on and settings, env={"TMPDIR": str(work)})
    seen = await agent.run(OVER_A_LIMIT[limit].replace("SECONDS", "60" if on else "0.1"))
    assert [limit in seen, limit in agent.notices, "KEPT" not in seen] == [on] * 3


async def test_the_kernel_has_its_own_limits_and_all_else_is_read_only(hands):
    agent = await hands(sandbox={"processes": 100})
    seen = await agent.run("ulimit -Hu; cat /proc/self/oom_score_adj; touch /x /dev/x /etc/x")
    assert seen.split()[:2] == ["125", "1000"] and seen.count("Read-only") == 3


async def test_an_agent_that_locks_itself_out_is_let_in_again(hands):
    assert await (await hands()).run("touch file; chmod 644 . ~", "ls") == "file"
