"""`cauce serve` and `cauce worker` as processes that are killed and started again; their config."""

import asyncio
import time
from contextlib import suppress

from tests.chaos.folders import CHECK
from tests.support.agents import agent_entry
from tests.support.command import bare_env, write_config
from tests.support.waiting import until

APPROVAL_TIMEOUT_SECS = 4


class Service:
    """Each of its lives has a log of its own, in the folder `logs`."""

    def __init__(self, folder, command, env):
        self.folder = folder
        self.born_at = self.ready_at = 0.0
        self._command = command
        self._lives = 0
        self._process = None
        (folder / "logs").mkdir(parents=True)
        self._env = bare_env(folder, **env)

    def configure(self, **config):
        write_config(self.folder, output={"secrets_env": "PASSPHRASE"}, **config)

    async def start(self):
        """Returns once it is ready."""
        self._lives += 1
        self.born_at = time.monotonic()
        self._log = self.folder / "logs" / f"{self._lives:04}.log"
        with self._log.open("w") as log:
            self._process = await asyncio.create_subprocess_exec(
                *self._command,
                cwd=self.folder,
                env=self._env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        await until(lambda: "ready" in self.log() or self._process.returncode is not None, 300)
        self._check_alive()
        self.ready_at = time.monotonic()

    async def kill(self):
        self._check_alive()
        self._process.kill()
        await self._process.wait()

    async def stop(self):
        with suppress(ProcessLookupError):
            self._process.terminate()
        await self._process.wait()

    def log(self):
        return self._log.read_text()

    def holds_writes(self):
        log = self.log()
        return log.rfind("cannot use the store") > log.rfind("the store works again")

    def logs_with_a_traceback(self):
        return [log for log in self.folder.glob("logs/*") if "Traceback" in log.read_text()]

    def _check_alive(self):
        assert self._process.returncode is None, f"cauce has ended by itself:\n{self.log()}"


def agent_config(agent, folder):
    settings = {
        "working_dir": str(folder),
        "allowed_tools": ["bash", "send_file"],
        "ask_tools": ["Bash(./risky:*)"],
        "background": False,
    }
    if agent.has_repository:
        settings |= {"working_dir": "{{worktree}}", "worktree": {"repo": str(folder)}}
        settings |= {"check": CHECK, "sandbox": agent.has_sandbox}
    if agent.model == "claude-code":
        settings |= {"env": {"CLAUDE_CODE_MAX_RETRIES": 10}, "pool": {"warm": 0}}
    else:
        settings["max_retries"] = 10
    return agent_entry(agent.model, agent.name, **settings)


def channel_config(platform):
    return platform.config | {
        "id": f"lane{platform.number}",
        "agent": platform.lane.agent.name,
        "draft_update_interval_ms": 150,
        "approval_timeout_secs": APPROVAL_TIMEOUT_SECS,
        "max_messages_per_minute": 100_000,
    }
