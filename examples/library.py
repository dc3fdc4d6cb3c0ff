"""Stream an answer from any model: python library.py claude-code "What is Go?" """

import asyncio
import sys

from cauce import CompletionRequest, Final, Message, Retract, TextDelta, default_registry


async def main(model: str, question: str) -> None:
    request = CompletionRequest(messages=[Message("user", question)])
    async with default_registry().build(model) as provider:
        async for event in provider.stream(request):
            if isinstance(event, TextDelta):
                print(event.text, end="", flush=True)
            elif isinstance(event, Retract):
                print(f"\n[the last {event.chars} characters are withdrawn]")
            elif isinstance(event, Final):
                print(f"\n[{event.error or event.finish_reason}; {event.usage.output} tokens]")


asyncio.run(main(*sys.argv[1:]))
