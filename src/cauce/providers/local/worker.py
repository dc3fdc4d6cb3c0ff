"""The child process that holds the model.

mistralrs logs to the standard streams, and neither its loading nor its reading of a prompt can be
interrupted. In a process of its own, it can be silenced and killed.

Each line of input is a `Job`, or empty to stop the running one. Each line of output is a stream
event. Loading and each job end in a `Final`. The process ends with its input.
"""

import json
import os
import queue
import sys
import threading
from collections.abc import Iterator
from typing import Any

import msgspec

from cauce.core.errors import CauceError, StartError
from cauce.core.events import Final, FinishReason, Notice, StreamEvent, TextDelta, Usage
from cauce.providers.local.weights import find_weights

# Allowances for what a chat template adds: a default system prompt, and marks around each message.
_TEMPLATE_TOKENS = 64
_MESSAGE_TOKENS = 8
# Far above any real ratio. It spares a huge text from being tokenised only to be refused.
_MAX_CHARS_PER_TOKEN = 64
_FINISH: dict[str, FinishReason] = {"stop": "stop", "length": "max_tokens"}


class Job(msgspec.Struct, frozen=True):
    """One request, as the provider sends it to this process."""

    system_prompt: str | None
    messages: list[tuple[str, str]]
    """Role and text."""
    max_tokens: int
    temperature: float


class Model:
    """The loaded weights. This process holds one for as long as it lives."""

    def __init__(self, name: str) -> None:
        folder = find_weights(name)
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        os.environ["HF_HUB_OFFLINE"] = "1"
        from mistralrs import ModelDType, Runner, Which

        plain: Any = Which.Plain(model_id=str(folder), dtype=ModelDType.F32)
        self._runner = Runner(plain, token_source="none", in_situ_quant="Q8_0", prefix_cache_n=4)
        context = self._runner.max_sequence_length()
        if context is None:
            raise StartError(f"{name} is not a text model. Name a chat model.")
        self._context: int = context
        added = json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
        self._control_tokens = [token["content"] for token in added if token["special"]]

    def answer(self, job: Job, stop: threading.Event) -> Iterator[StreamEvent]:
        from mistralrs import ChatCompletionRequest

        system = [self._message("system", job.system_prompt)] if job.system_prompt else []
        history = [self._message(role, text) for role, text in job.messages]
        kept = self._fitting(system, history, min(job.max_tokens, self._context // 4))
        if dropped := len(history) - len(kept):
            yield Notice(
                f"The model's context holds {self._context} tokens, "
                f"so it was not shown the oldest {dropped} of {len(history)} messages."
            )
        request = ChatCompletionRequest(
            messages=system + kept,
            model="default",
            max_tokens=min(job.max_tokens, self._context),
            temperature=job.temperature,
            stream=True,
        )
        # Letting go of this iterator is what stops the engine.
        chunks: Any = self._runner.send_chat_completion_request(request)
        said: list[str] = []
        for chunk in chunks:
            if stop.is_set():
                yield Final("".join(said), "cancelled")
                return
            choice = chunk.choices[0]
            if text := choice.delta.content:
                said.append(text)
                yield TextDelta(text)
            if choice.finish_reason in _FINISH:
                usage = Usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
                yield usage
                yield Final("".join(said), _FINISH[choice.finish_reason], usage)
                return
        raise CauceError("the embedded model broke off its answer. Try again.")

    def _message(self, role: str, text: str) -> dict[str, str]:
        # The tokeniser would take a typed `<|im_end|>` for the real end of a turn.
        for token in self._control_tokens:
            text = text.replace(token, f"{token[0]}\N{ZERO WIDTH SPACE}{token[1:]}")
        return {"role": role, "content": text}

    def _fitting(
        self, system: list[dict[str, str]], history: list[dict[str, str]], reserved: int
    ) -> list[dict[str, str]]:
        """The newest whole turns that leave `reserved` tokens for the answer."""
        room = self._context - reserved - _TEMPLATE_TOKENS - sum(map(self._cost, system))
        first = None
        for index in reversed(range(len(history))):
            room -= self._cost(history[index])
            if room < 0:
                break
            if index == 0 or history[index]["role"] == "user":
                first = index
        if first is None:
            raise CauceError(
                "the message and system prompt are too long for the model's context of "
                f"{self._context} tokens. Shorten them, or use a larger model."
            )
        return history[first:]

    def _cost(self, message: dict[str, str]) -> int:
        text = message["content"][: self._context * _MAX_CHARS_PER_TOKEN]
        return len(self._runner.tokenize_text(text, False, None)) + _MESSAGE_TOKENS


def _read(jobs: queue.SimpleQueue[tuple[Job, threading.Event]]) -> None:
    stop = threading.Event()
    try:
        with os.fdopen(os.dup(0), "rb") as lines:
            for line in lines:
                if line.strip():
                    stop = threading.Event()
                    jobs.put((msgspec.json.decode(line, type=Job), stop))
                else:
                    stop.set()
    finally:
        os._exit(0)


def _failure(error: Exception, doing: str) -> Final:
    text = str(error)
    if not isinstance(error, CauceError):
        text = f"{doing}: {text}. Check that it is a whole chat model that mistralrs supports."
    return Final(finish_reason="error", error=text)


def main(name: str) -> None:
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def send(event: StreamEvent) -> None:
        output.write(msgspec.json.encode(event) + b"\n")
        output.flush()

    jobs: queue.SimpleQueue[tuple[Job, threading.Event]] = queue.SimpleQueue()
    threading.Thread(target=_read, args=[jobs], daemon=True).start()
    try:
        model = Model(name)
    except Exception as error:
        send(_failure(error, f"cannot load {name}"))
        return
    send(Final())
    while True:
        try:
            for event in model.answer(*jobs.get()):
                send(event)
        except Exception as error:
            send(_failure(error, f"{name} failed"))


if __name__ == "__main__":
    main(sys.argv[1])
