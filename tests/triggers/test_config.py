"""`triggers` as people type them."""

import pytest

from cauce import ConfigError
from cauce.app.setup import read_config
from cauce.app.triggers import served_triggers
from cauce.core.incoming import Address
from cauce.timing import Timing
from tests.support.command import cauce

START = """\
agents: [{name: shop, model: openai/m}, {name: Blog, model: openai/m}]
channels:
  - {type: telegram, token_env: A, agent: shop}
  - {type: slack, token_env: B, app_token_env: C, agent: shop, id: Work}
  - {type: slack, token_env: D, app_token_env: E, agent: blog}
  - {type: discord, token_env: F, agent: shop}
triggers:
  - name: morning
    prompt: Sum up.
"""
TO = "to: {channel: telegram, room: 7}"
HOOK = "webhook: {secret_env: S}"


@pytest.fixture
def load(tmp_path):
    def read(*lines, more=""):
        text = START + "".join(f"    {line}\n" for line in lines) + more
        (tmp_path / "cauce.yaml").write_text(text)
        return read_config(tmp_path / "cauce.yaml")

    return read


def test_case_spaces_and_numbers_do_not_matter(load):
    to = "To: {channel: WORK, room: C1, thread: 1700000000.000100, agent: blog}"
    [(trigger, target)] = load("Cron: 0  8 * * Mon-Fri", "timezone: europe/madrid", to).triggers
    assert trigger.timing == Timing(cron="0 8 * * Mon-Fri", timezone="Europe/Madrid")
    assert (target.address, target.agent) == (Address("C1", "1700000000.000100"), "Blog")
    [(trigger, target)] = load("every: 1s", TO).triggers
    assert (trigger.every, target.agent) == (1, "shop")


def test_when_is_written_with_dots_or_nested(load):
    [(trigger, _)] = load(HOOK, TO, "when: {a.b: Failure, c: {d: [1, no]}}").triggers
    assert trigger.conditions == {"a.b": {"failure"}, "c.d": {"1", "no", "false"}}


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ([TO], 8, "exactly one of"),
        ([TO, "every: 1h", HOOK], 8, "exactly one of"),
        ([TO, "every: 500ms"], 11, "one second"),
        ([TO, "every: 1e300"], 11, "ten years"),
        ([TO, "cron: 0 8 * *"], 11, "five fields"),
        ([TO, "cron: 0 8 * * 9"], 11, "bad day-of-week"),
        ([TO, "cron: 0 0 */31 2 1#2"], 11, "never comes"),
        ([TO, "cron: */5 * * * *"], 11, "begins with \\* in quotes"),
        ([TO, "every: 1h", "timezone: Madrid"], 12, "not a time zone"),
        ([TO, "every: 1h", "when: {a: b}"], 12, "filters a webhook"),
        ([TO, HOOK, "when: {a: []}"], 12, "a list of values"),
        ([TO, HOOK, "when:", "  a: failure, timed_out"], 13, "brackets"),
        ([TO, HOOK, "when: {a.b: 1, a: {b: 2}}"], 12, "given twice"),
        ([TO, "webhook: {secret: abc}"], 11, "never written in this file"),
        (["every: 1h", "to: {channel: slack, room: C1}"], 11, "fits 2 channels"),
        (["every: 1h", "to: {channel: telegran, room: 7}"], 11, "Did you mean `telegram`"),
        (["every: 1h", "to: {channel: telegram, room: me}"], 11, "numeric chat id"),
        (["every: 1h", "to: {channel: discord, room: 1, thread: 2}"], 11, "as the `room`"),
        (["every: 1h", "to: {channel: telegram, room: 7, agent: x}"], 11, "no agent `x`"),
    ],
)
def test_a_mistake_is_named_with_its_line(lines, line, cause, load):
    with pytest.raises(ConfigError, match=f"cauce.yaml:{line}: .*{cause}"):
        load(*lines)


@pytest.mark.parametrize(("name", "cause"), [("Morning", "of its own"), ("12", "digits alone")])
def test_a_name_tells_it_from_every_other_schedule(name, cause, load):
    with pytest.raises(ConfigError, match=f"cauce.yaml:12: .*{cause}"):
        load(TO, "every: 1h", more=f"  - {{name: {name}, prompt: x, every: 1h, {TO}}}")


async def test_cron_needs_a_zone_where_the_machines_has_no_name(load, tmp_path):
    load(TO, "cron: 0 8 * * *")
    ran = await cauce(tmp_path, "history", env={"TZ": "AAA-1BBB"})
    assert ran.status == 2 and "cauce.yaml:8: triggers[0]: this machine's time zone" in ran.err


def test_no_agent_is_passed_a_webhooks_secret(load, tmp_path):
    load(TO, HOOK)
    file = tmp_path / "cauce.yaml"
    file.write_text(file.read_text().replace("m}", "m, model_config: {pass_env: S}}", 1))
    with pytest.raises(ConfigError, match="webhook's secret"):
        read_config(file)


def test_serving_one_channel_leaves_the_others_triggers_alone(load):
    config = load(TO, "every: 1h")
    assert served_triggers(config)
    config.serve_only(config.channels[1])
    assert not served_triggers(config)


async def test_doctor_shows_the_next_time_and_the_risks(tmp_path, api_env):
    (tmp_path / "cauce.yaml").write_text(
        "agents: {name: a, model: openai/m, model_config: {allowed_tools: bash, working_dir: .}}\n"
        "channels: {type: web}\nwebhooks: {host: 0.0.0.0}\ntriggers:\n"
        "- {name: am, prompt: x, cron: 0 8 * * *, timezone: UTC, to: &to {channel: web, room: r}}\n"
        f"- {{name: ci, prompt: x, {HOOK}, to: *to}}\n"
    )
    said = (await cauce(tmp_path, "doctor", env=api_env | {"S": "tiny7"})).out
    assert "08:00 UTC; ci takes POST /hooks/ci" in said
    for risk in (
        "S is short",
        "it shares a folder",
        "a stranger's words",
        "it is open to the network",
    ):
        assert f"warn trigger ci: {risk}" in said
