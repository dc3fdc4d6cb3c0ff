"""What `cauce init` decides and writes. It runs in this process, with scripted answers."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import platformdirs
import pytest

from cauce.app.setup import read_config
from cauce.cli.init.command import init
from cauce.cli.init.pairing import learn_owner
from cauce.cli.init.questions import Answers
from cauce.cli.models import best_model
from cauce.config.files import read_env
from cauce.core.errors import CauceError, ChannelError, ConfigError
from cauce.core.incoming import Address, Incoming
from tests.support.command import make_repository, write_config
from tests.support.model_server import KEY

API_KEY = "ANTHROPIC_API_KEY"


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch):
    """No Ollama is asked, the sandbox works, and what `init` exports is forgotten."""

    async def nothing(*_):
        return []

    monkeypatch.setattr(os, "environ", {"PATH": os.defpath, "HOME": os.environ["HOME"]})
    monkeypatch.setattr("cauce.providers.ollama.installed_models", nothing)
    monkeypatch.setattr("cauce.cli.init.agent.build_walls", nothing)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: False)


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def enter(name, repository=True):
        (folder := tmp_path / name).mkdir(parents=True, exist_ok=True)
        if repository:
            make_repository(folder)
        monkeypatch.chdir(folder)
        return folder

    return enter


@pytest.fixture
def types(monkeypatch):
    def types(*lines):
        left = list(lines)
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
        monkeypatch.setattr("builtins.input", lambda prompt: left.pop(0))

    return types


@pytest.fixture
async def shop(enter):
    path = enter("shop") / "cauce.yaml"
    await init(None, Answers())
    return path


def names(path):
    return [agent.name for agent in read_config(path).agents]


async def test_another_repository_is_offered_and_added_once(shop, enter, types, capsys):
    blog = enter("blog")
    (blog / "Cargo.toml").touch()
    types("", "", "", "")
    await init(None, Answers())
    assert "send `/reload`" in capsys.readouterr().out
    config = read_config(shop)
    settings, [channel] = config.agent("blog").settings, config.channels
    assert (settings.worktree.repo, settings.check) == (str(blog), "cargo test")
    assert settings.sandbox and not (blog / "cauce.yaml").exists()
    assert (channel.agent, channel.agents) == ("shop", ["shop", "blog"])

    written = shop.read_text()
    subprocess.run(["git", "worktree", "add", "-q", "../linked"], check=True)
    for place in ("blog", "blog/posts", "linked", "shop/src"):
        enter(place, repository=False)
        types()
        await init(None, Answers())
        assert "already" in capsys.readouterr().out and shop.read_text() == written


@pytest.mark.parametrize(
    ("typed", "given"),
    [
        ([], Answers()),
        (["what?", "No", "", "", ""], Answers()),
        (["", "", ""], Answers(add=False)),
        (["", ""], Answers(channel="web")),
    ],
)
async def test_without_a_yes_the_config_is_left_alone(typed, given, shop, enter, types):
    written, blog = shop.read_text(), enter("blog")
    if typed:
        types(*typed)
    await init(None, given)
    assert shop.read_text() == written and names(blog / "cauce.yaml") == ["blog"]


async def test_a_config_is_never_replaced_or_hidden(shop, enter, types):
    enter("blog")
    with pytest.raises(ConfigError, match="pass --add"):
        await init(shop, Answers())
    with pytest.raises(ConfigError, match="no config was found"):
        await init(Path("misspelt.yaml"), Answers(add=True))
    with pytest.raises(ConfigError, match="Leave their flags out"):
        await init(shop, Answers(add=True, channel="web"))
    enter("shop")
    shop.rename("cauce.yml")
    types()
    with pytest.raises(ConfigError, match=r"cauce\.yml exists"):
        await init(None, Answers())


async def test_the_users_config_gets_plain_folders_with_names_of_their_own(enter):
    (home := platformdirs.user_config_path("cauce")).mkdir(parents=True)
    server = {"base_url": "http://127.0.0.1:9/v1", "api_key_env": "OWN_KEY"}
    agent = {"name": "My-Notes", "model": "mine", "model_config": server}
    write_config(home, agents=[agent], aliases={"mine": "openai/m"})
    (home / ".env").write_bytes(b"A=1\r\nOWN_KEY=")
    os.environ["OWN_KEY"] = KEY
    for name in ("a/my notes", "null", "b/my notes"):
        folder = enter(name, repository=False)
        await init(None, Answers(add=True))
    assert names(home / "cauce.yaml") == ["My-Notes", "my-notes-2", "null", "my-notes-3"]
    added = read_config(home / "cauce.yaml").agent("my-notes-3").settings
    assert (added.working_dir, added.base_url) == (str(folder), server["base_url"])
    assert (home / ".env").read_bytes().decode() == f"A=1\r\nOWN_KEY=\r\nOWN_KEY='{KEY}'\r\n"
    assert not list(folder.iterdir())


async def test_what_cannot_be_added_is_printed(enter, capsys):
    path = enter("shop") / "cauce.yaml"
    path.write_text(text := "<<: {agents: [{name: shop, model: local}]}\nchannels: {type: web}")
    enter("blog")
    os.environ[API_KEY] = KEY
    with pytest.raises(CauceError, match="was not changed"):
        await init(path, Answers(model="sonnet", add=True))
    out = capsys.readouterr().out
    assert all(each in out for each in ("- name: blog", "agents: [shop, blog]", f"{API_KEY}=…"))
    assert path.read_text() == text and not path.with_name(".env").exists() and KEY not in out


async def test_a_broken_config_elsewhere_does_not_stand_in_the_way(shop, enter, types):
    shop.write_text("agents: [")
    blog = enter("blog")
    with pytest.raises(ConfigError, match="not valid YAML"):
        await init(None, Answers(add=True))
    types("", "", "")
    await init(None, Answers())
    assert names(blog / "cauce.yaml") == ["blog"]


async def test_a_folder_that_cannot_be_used_is_refused(shop, enter):
    enter("plain", repository=False)
    with pytest.raises(ConfigError, match="not a git repository"):
        await init(None, Answers(working_dir="{{worktree}}", add=True))
    enter(os.fsdecode(b"caf\xe9"), repository=False)
    with pytest.raises(ConfigError, match="Rename the folder"):
        await init(None, Answers(add=True))


@pytest.fixture
def claude_and_a_key(tmp_path):
    (claude := tmp_path / "claude").write_text("#!/bin/sh\necho '{\"loggedIn\": false}'\n")
    claude.chmod(0o755)
    os.environ.update({"PATH": f"{tmp_path}:{os.defpath}", API_KEY: KEY})


@pytest.mark.parametrize("sandbox", [True, False])
async def test_claude_code_is_offered_on_an_api_key(sandbox, claude_and_a_key, enter, monkeypatch):
    async def refusing(*_):
        raise ConfigError("not here")

    if not sandbox:
        monkeypatch.setattr("cauce.cli.init.agent.build_walls", refusing)
    folder = enter("shop")
    await init(None, Answers())
    agent = read_config(folder / "cauce.yaml").agent()
    assert (agent.model.name, agent.settings.api_key_env) == ("claude-code", API_KEY)
    assert agent.settings.sandbox == sandbox and read_env(folder / ".env") == {API_KEY: KEY}
    assert (await best_model())[0] == "sonnet"


async def test_a_new_agent_does_not_take_an_inherited_key_unsaid(claude_and_a_key, enter, capsys):
    write_config(folder := enter("shop"), agents=[{"name": "shop", "model": "claude-code"}])
    enter("blog")
    await init(folder / "cauce.yaml", Answers(add=True))
    assert not read_config(folder / "cauce.yaml").agent("blog").key_variables
    enter("wiki")
    await init(None, Answers(model="sonnet", add=True))
    assert "is now kept from shop, blog" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("before", "after"), [(b"a\r\nb", b"a\r\nb\r\n.env\r\n"), (b".e*\n", b".e*\n")]
)
async def test_git_is_told_to_ignore_the_env_file(before, after, enter):
    (ignore := enter("shop") / ".gitignore").write_bytes(before)
    await init(None, Answers())
    assert ignore.read_bytes() == after


async def test_an_env_file_that_git_would_still_take_is_reported(enter, tmp_path, capsys):
    (enter("tracked") / ".env").touch()
    subprocess.run(["git", "add", ".env"], check=True)
    await init(None, Answers())
    assert "git rm --cached .env" in capsys.readouterr().out
    (enter("linked") / ".gitignore").symlink_to(target := tmp_path / "elsewhere")
    await init(None, Answers())
    assert "git could commit" in capsys.readouterr().out and not target.exists()


async def test_a_confirmation_that_is_refused_does_not_undo_the_pairing(tmp_path, capsys):
    async def run(inbox):
        inbox.ready()
        code = capsys.readouterr().out.split()[-1]
        await inbox.receive(Incoming(id="1", address=Address("room"), sender="7", text=code))
        await asyncio.Event().wait()

    async def send(post):
        raise ChannelError("blocked")

    channel = SimpleNamespace(name="mute", run=run, send=send)
    assert await learn_owner(channel, "@bot", tmp_path) == "7"
    assert "could not say so: blocked" in capsys.readouterr().out
