"""Adding an agent to a config, in each way that people write one."""

import json

import pytest

from cauce.app.setup import read_config
from cauce.channels.registry import read_channel
from cauce.config.adding import ConfigEdit
from cauce.config.yaml_editing import CannotEdit
from cauce.providers.registry import default_registry

BLOG = {"name": "blog", "model": "local", "model_config": {"check": "a: b # c"}}
BLOCK = """\
# Mine.
agents:
  - name: shop   # the first
    model: local
    # description: later

# Where it listens.
channels:
  - type: web  # here
"""
EDITED = """\
# Mine.
agents:
  - name: shop   # the first
    model: local
    # description: later
  - name: blog
    model: local
    model_config:
      check: "a: b # c"

# Where it listens.
channels:
  - type: web  # here
    agents: [shop, blog]
"""
SHOP = "agents: [{name: shop, model: local}]\n"
AS_DATA = {"agents": [{"name": "shop", "model": "local"}], "channels": [{"type": "web"}]}
LAYOUTS = {
    "no last newline": BLOCK.rstrip(),
    "document marks": f"---\n{BLOCK}...\n",
    "no indent": "channels:\n- type: web\nagents:\n- name: shop\n  model: local\n",
    "block text": "agents:\n- name: shop\n  model: local\n  description: |\n    é\n\n    # b\n\n"
    "channels:\n- type: web\n  approvers:\n",
    "one mapping each": "Agents:\n  name: shop # x\n\n  model: local\nchannels:\n  type: web\n",
    "one flow mapping each": "agents: {name: shop, model: local}\nchannels: {type: web}\n",
    "trailing commas": "agents: [\n {name: shop, model: local}, # x\n]\nchannels: [{type: web,}]",
    "one name": SHOP + "channels:\n- agents: Shop # x\n  type: web\n",
    "no name": SHOP + "channels:\n- agents: # x\n  type: web\n",
    "null": SHOP + "channels:\n- agents: ~\n  type: web\n",
    "empty list": SHOP + "channels:\n- agents: []\n  type: web\n",
    "block list": SHOP + "channels:\n- agents:\n    - shop\n  type: web\n",
    "shared list": SHOP + "channels:\n- {type: web, agents: &a [shop]}\n- {type: web, agents: *a}",
    "merge key": SHOP + "channels:\n- &web\n  type: web\n- <<: *web\n  port: 1\n",
    "alias last": "agents:\n- name: &n shop\n  model: local\nchannels:\n- type: web\n  agent: *n\n",
    "json": json.dumps(AS_DATA),
    "indented json": json.dumps(AS_DATA, indent=2),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cauce.yaml"


def edit_of(path):
    edit = ConfigEdit(path, default_registry(), read_channel)
    edit.add_agent(BLOG)
    return edit


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_only_the_new_lines_differ(start, newline, path):
    path.write_text(start + BLOCK, newline=newline)
    edit_of(path).save()
    assert path.read_bytes().decode() == start + EDITED.replace("\n", newline)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_edited(layout, path):
    path.write_text(text := LAYOUTS[layout])
    edit_of(path).save()
    config = read_config(path)
    assert config.agent("blog").settings.check == "a: b # c"
    assert {(each.agent, *each.agents) for each in config.channels} == {("shop", "shop", "blog")}
    assert path.read_text().count("# x") == text.count("# x")
    if "json" in layout:
        assert json.loads(path.read_text())["agents"][1] == BLOG


def test_a_name_in_json_escapes_is_kept(path):
    path.write_text(json.dumps(AS_DATA | {"agents": [{"name": "shop 🛒", "model": "local"}]}))
    edit_of(path).save()
    assert json.loads(path.read_text())["channels"][0]["agents"] == ["shop 🛒", "blog"]


def test_a_link_and_the_mode_stay(path, tmp_path):
    (real := tmp_path / "dotfiles/real.yaml").parent.mkdir()
    real.write_text(BLOCK)
    real.chmod(0o640)
    path.symlink_to(real)
    edit_of(path).save()
    assert path.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert real.read_text() == EDITED and list(real.parent.iterdir()) == [real]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (SHOP + "channels: {type: web, allow_from: &a [shop], agents: *a}", "other settings"),
        ("agents:\n- name: shop\n  model: local\n  description: |\n    a", "other settings"),
        ("<<: {agents: [{name: shop, model: local}]}", "not written out"),
        (SHOP.replace("shop", "Blog"), "would not load"),
    ],
)
def test_an_edit_that_is_not_safe_is_refused(text, reason, path):
    path.write_text(text)
    with pytest.raises(CannotEdit, match=reason):
        edit_of(path)


def test_a_read_only_file_and_one_changed_meanwhile_are_left(path):
    path.write_text(BLOCK)
    edit = edit_of(path)
    path.write_text(SHOP)
    with pytest.raises(CannotEdit, match="just changed"):
        edit.save()
    path.chmod(0o444)
    with pytest.raises(CannotEdit, match="read-only"):
        edit_of(path).save()
    assert path.read_text() == SHOP
