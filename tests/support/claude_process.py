"""The real CLI under cauce's flags, spoken to line by line, and the sessions that it leaves."""

import asyncio
import json
import os
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.claude import CLAUDE
from tests.support.model_server import KEY

TOOLS = ["Bash", "Read", "Write", "Agent", "Skill"]


def environment(model, home, **more):
    return {
        "PATH": os.defpath,
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
        **more,
    }


class ClaudeProcess:
    """Keeps every line that the CLI prints, and allows a call only if its tool is in `allowed`."""

    def __init__(self, process):
        self.process = process
        self.lines = []
        self.asked = []
        self.allowed = {"Agent", "Skill"}

    def send(self, line):
        self.process.stdin.write(json.dumps(line).encode() + b"\n")

    async def initialize(self, **more):
        request = {"subtype": "initialize", **more}
        self.send({"type": "control_request", "request_id": "ready", "request": request})
        return (await self.read_until("control_response"))["response"]["response"]

    async def say(self, content):
        message = {"role": "user", "content": content}
        line = {"type": "user", "uuid": str(uuid.uuid4()), "client_composed": False}
        self.send(line | {"message": message})
        return await self.read_until("result")

    @property
    def last_message(self):
        """As `LiveProcess.last_message`."""
        main = [each for each in self.lines if not each.get("parent_tool_use_id")]
        said = [each for each in main if each["type"] == "assistant" or each.get("isSynthetic")]
        return said[-1]["uuid"]

    async def read_until(self, kind):
        async with asyncio.timeout(60):
            while True:
                line = json.loads(await self.process.stdout.readline())
                self.lines.append(line)
                if line["type"] == kind:
                    return line
                if line["type"] == "control_request":
                    self._answer(line["request_id"], line["request"])

    def _answer(self, request_id, request):
        answer = {}
        if request["subtype"] == "can_use_tool":
            self.asked.append(request)
            answer = {"behavior": "deny", "message": "No."}
            if request["tool_name"] in self.allowed:
                answer = {"behavior": "allow", "updatedInput": request["input"]}
        response = {"subtype": "success", "request_id": request_id, "response": answer}
        self.send({"type": "control_response", "response": response})


@asynccontextmanager
async def running_claude(model, home, folder, *flags, settings=None, env=None, tools=TOOLS):
    settings = {"permissions": {"ask": tools}, **(settings or {})}
    process = await asyncio.create_subprocess_exec(
        *(CLAUDE, "-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"),
        *("--permission-prompt-tool=stdio", "--permission-mode=manual", "--setting-sources="),
        *("--strict-mcp-config", f"--tools={','.join(tools)}", "--settings", json.dumps(settings)),
        *flags,
        cwd=folder,
        env=environment(model, home, **env or {}),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=1 << 24,
    )
    try:
        yield ClaudeProcess(process)
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


async def desk_turn(model, home, folder, text, resume=None):
    """Say `text` as a person does at a terminal, in `home`/.claude. Returns the session's id.

    The CLI does not let a run with `-p` call itself a terminal, so its lines are relabelled.
    """
    session = resume or str(uuid.uuid4())
    flag = "--resume" if resume else "--session-id"
    async with running_claude(model, home, folder, flag, session) as claude:
        await claude.say(text)
    if not resume:
        (file,) = Path(home).glob(f".claude/projects/*/{session}.jsonl")
        file.write_bytes(
            file.read_bytes().replace(b'"entrypoint":"sdk-cli"', b'"entrypoint":"cli"')
        )
    return session
