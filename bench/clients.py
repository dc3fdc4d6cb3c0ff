"""One measurement for each line of standard input. It runs in the peers' venv too."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE
from time import perf_counter, process_time

URL, KEY = os.environ["ANTHROPIC_BASE_URL"], os.environ["ANTHROPIC_API_KEY"]
TOOLS = ["Read", "Glob", "Grep", "Write", "Edit", "Bash", "AskUserQuestion"]
kept = {}


def asking(words, pause=0):
    return [{"role": "user", "content": f"write {words} {pause} 0."}]


def is_delta(event):
    return event.get("delta", {}).get("type") == "text_delta"


def sdk_options():
    """With the tools that cauce's agent has."""
    from claude_agent_sdk import ClaudeAgentOptions

    return ClaudeAgentOptions(include_partial_messages=True, tools=TOOLS[:-1], setting_sources=[])


async def first_delta_ms(messages, began):
    first = None
    async for message in messages:
        if first is None and is_delta(getattr(message, "event", {})):
            first = perf_counter()
    assert message.result.endswith("w4 END")
    return (first - began) * 1000


async def sdk_query():
    """Milliseconds to the first delta. It starts a process for the call."""
    from claude_agent_sdk import query

    options, began = sdk_options(), perf_counter()
    return await first_delta_ms(query(prompt=asking(5)[0]["content"], options=options), began)


async def sdk_connected(idle_secs):
    """The same for a client that was connected so long before, as cauce's spare is."""
    from claude_agent_sdk import ClaudeSDKClient

    async with ClaudeSDKClient(sdk_options()) as client:
        await asyncio.sleep(float(idle_secs))
        began = perf_counter()
        await client.query(asking(5)[0]["content"])
        return await first_delta_ms(client.receive_response(), began)


async def start_claude(*flags, folder=None):
    shared = "-p --verbose --include-partial-messages --setting-sources= --strict-mcp-config"
    shared += f" --input-format stream-json --output-format stream-json --tools={','.join(TOOLS)}"
    kept["claude"] = await asyncio.create_subprocess_exec(
        sys.argv[1], *shared.split(), *flags, stdin=PIPE, stdout=PIPE, cwd=folder
    )


async def claude_allowing_all(folder):
    await start_claude(f"--allowedTools={','.join(TOOLS)}", folder=folder)
    return 0


async def bare_claude():
    """Milliseconds to the first delta of text. The process is kept for the next call."""
    if "claude" not in kept:
        await start_claude("--permission-prompt-tool", "stdio")
    process, began, first = kept["claude"], perf_counter(), None
    line = {"type": "user", "client_composed": True, "message": asking(5)[0]}
    process.stdin.write(json.dumps(line).encode() + b"\n")
    while (event := json.loads(await process.stdout.readline()))["type"] != "result":
        if first is None and is_delta(event.get("event", {})):
            first = perf_counter()
    assert event["result"].endswith("w4 END")
    return (first - began) * 1000


async def close_claude():
    process = kept.pop("claude")
    process.terminate()
    return await process.wait()


async def lines(words, pause):
    """Reads the lines, and does not even parse them."""
    import aiohttp

    if "http" not in kept:
        kept["http"] = aiohttp.ClientSession()
    body, count = {"messages": asking(words, pause), "stream": True}, 0
    async with kept["http"].post(f"{URL}/v1/chat/completions", json=body) as response:
        async for _ in response.content:
            count += 1
    assert count > 2 * int(words)
    return 0


async def _cauce(api, words):
    import cauce

    if api not in kept:
        url = URL + "/v1" * (api == "openai")
        kept[api] = cauce.default_registry().build(f"{api}/m", {"base_url": url})
    request = cauce.CompletionRequest(messages=[cauce.Message("user", asking(words)[0]["content"])])
    return [e.text async for e in kept[api].stream(request) if isinstance(e, cauce.TextDelta)]


async def _sdk(api, words):
    asked = {"model": "m", "messages": asking(words), "stream": True, "max_tokens": 9}
    if api == "openai":
        import openai

        client = kept[api] = kept.get(api) or openai.AsyncOpenAI(base_url=f"{URL}/v1", api_key=KEY)
        chunks = await client.chat.completions.create(**asked)
        return [c.choices[0].delta.content or "" async for c in chunks if c.choices]
    import anthropic

    client = kept[api] = kept.get(api) or anthropic.AsyncAnthropic()
    events = await client.messages.create(**asked)
    return [e.delta.text async for e in events if e.type == "content_block_delta"]


async def decode(who, api, words):
    """Microseconds of CPU for each delta."""
    began = process_time()
    texts = await (_cauce if who == "cauce" else _sdk)(api, words)
    spent = process_time() - began
    assert "".join(texts).count("w") == int(words)
    return spent / int(words) * 1e6


async def main():
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = line.split()
        print(await globals()[name](*arguments), flush=True)


asyncio.run(main())
