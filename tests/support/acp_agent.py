"""An ACP agent that runs the last line of each prompt as Python, to do what no real one will.

It keeps what it receives in `received`, in its HOME. `ACP_HELLO` is laid over its first answer.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

SESSION = "one"
OPTIONS = [
    {"optionId": kind, "kind": kind, "name": kind}
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]
servers = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    if not (line := sys.stdin.readline()):
        sys.exit()
    with (Path.home() / "received").open("a") as file:
        file.write(line)
    return json.loads(line)


def update(kind, **fields):
    params = {"sessionId": SESSION, "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": str(text)})


def request(method, **params):
    send(id="q", method=method, params={"sessionId": SESSION, **params})
    while (message := receive()).get("id") != "q":
        pass
    return message


def ask(**call):
    answer = request(
        "session/request_permission", toolCall={"toolCallId": "c", **call}, options=OPTIONS
    )
    chosen = answer["result"]["outcome"].get("optionId", "cancelled")
    status = "completed" if chosen == "allow_once" else "failed"
    update("tool_call_update", toolCallId="c", status=status)
    say(chosen)


def sh(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    say(done.stdout + done.stderr)


def tool(name, **arguments):
    update("tool_call", toolCallId=name, title=f"mcp__cauce__{name}")
    with socket.socket(socket.AF_UNIX) as cauce:
        cauce.connect(servers[0]["args"][-1])
        call = {"id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        cauce.sendall(json.dumps(call).encode() + b"\n")
        return json.loads(cauce.makefile().readline())


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": 1} | json.loads(os.environ.get("ACP_HELLO", "{}"))
    if method == "session/new":
        servers.extend(params["mcpServers"])
        return {"sessionId": SESSION}
    result = {"stopReason": "end_turn"}
    exec(params["prompt"][0]["text"].splitlines()[-1], globals() | {"result": result})
    return result


while True:
    if "id" in (message := receive()) and "method" in message:
        send(id=message["id"], result=answer(message["method"], message["params"]))
