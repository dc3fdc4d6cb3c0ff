"""What a service or a worker refuses, and the limits that it keeps."""

import socket

import pytest

from cauce.app.lock import only_service
from cauce.app.reloads import read_again
from cauce.app.setup import read_config
from cauce.app.turn_slots import TurnSlots
from cauce.app.worker import working
from cauce.core.errors import ConfigError, StartError, StoreError
from cauce.output.scanner import Scanner
from tests.support.agents import agent_entry
from tests.support.command import write_config


@pytest.mark.parametrize(
    ("label", "problem"),
    [("../build", "a label is made of"), ("test", "no agent has `runs_on: test`")],
)
async def test_a_worker_with_a_wrong_label_makes_no_folder(label, problem, tmp_path, work):
    agent = agent_entry("openai/m") | {"runs_on": "build"}
    write_config(tmp_path, agents=[agent], cluster={"url": "nats://127.0.0.1:1"})
    config = read_config(tmp_path / "cauce.yaml")
    with pytest.raises(ConfigError, match=problem):
        async with working(config, [label], Scanner(), read_again):
            pass
    assert not config.state_dir.exists()


async def test_a_worker_needs_a_cluster(tmp_path, work):
    write_config(tmp_path, agents=[agent_entry("openai/m")])
    with pytest.raises(ConfigError, match="add a `cluster` section"):
        async with working(read_config(tmp_path / "cauce.yaml"), ["build"], Scanner(), read_again):
            pass


def test_a_state_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(StoreError, match="Set another `state_dir`"),
        only_service(tmp_path / "file"),
    ):
        pass


async def test_a_monitoring_port_that_is_taken_is_named(deployment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        deployment.more["monitoring"] = {"port": taken.getsockname()[1]}
        with pytest.raises(StartError, match=r"Choose another `monitoring\.port`"):
            async with deployment.serving():
                pass


async def test_a_lower_limit_on_turns_holds_as_the_running_ones_end():
    slots = TurnSlots(2)
    await slots.acquire()
    await slots.acquire()
    slots.resize(1)
    slots.release()
    assert slots.locked()
    slots.release()
    assert not slots.locked()
