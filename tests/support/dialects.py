"""The model APIs, as a server speaks them: what each refuses, and how it writes a response.

A writer gives the events of a stream, and keeps in `whole` the same response in one piece.
"""

import json
import re
import uuid

from tests.support import tool_checks
from tests.support.script import pieces

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7
NAMELESS_TOOLS = ("web_search", "tool_search")


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message, status=400):
    if not condition:
        raise Refusal(message, status)


def refuse_any(reasons):
    for reason in reasons:
        raise Refusal(reason)


def require_tool_name(name):
    require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name), "name: string does not match pattern")


def encoded(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class Dialect:
    content_type = "text/event-stream"
    needs_key = False

    def frame(self, event):
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        return f"{name}data: {data}\n\n".encode()

    def error(self, status, message):
        return {"error": {"message": message, "type": "server_error", "code": None}}

    def failed(self, status, message):
        return [self.error(status, message)]

    def start(self):
        return []


class Anthropic(Dialect):
    needs_key = True

    def __init__(self, body):
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
        self.whole = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
        self.whole |= {"model": body["model"], "content": [], "stop_reason": None, "usage": usage}
        self.blocks = self.whole["content"]
        self.open = False

    @staticmethod
    def check(body, headers):
        refuse_any(tool_checks.anthropic_refusals(body.get("tools", [])))
        require("anthropic-version" in headers, "anthropic-version: header is required")
        require(isinstance(body.get("max_tokens"), int), "max_tokens: Field required")
        require(body["messages"][0]["role"] == "user", "the first message must be the user's")
        budget = (body.get("thinking") or {}).get("budget_tokens", 0)
        require(budget < body["max_tokens"], "max_tokens must be greater than budget_tokens")
        owed = set()
        for message in body["messages"]:
            require(message["content"], "messages must have non-empty content")
            blocks = message["content"] if isinstance(message["content"], list) else []
            answered = {b["tool_use_id"] for b in blocks if b["type"] == "tool_result"}
            require(answered == owed, "each tool_use needs its tool_result in the next message")
            owed = {b["id"] for b in blocks if b["type"] == "tool_use"}
            require(all(re.fullmatch(r"[\w-]+", each) for each in owed), "tool_use.id: pattern")
            require(not owed or body.get("tools"), "tool_use blocks need `tools` to be defined")
            for block in blocks:
                require(block["type"] != "text" or block["text"].strip(), "text must be non-empty")
                require(block["type"] != "thinking" or block["signature"] == "sig", "bad signature")
                if block["type"] == "tool_use":
                    require_tool_name(block["name"])
                if block["type"] == "tool_result" and isinstance(block.get("content"), list):
                    inner = block["content"]
                    texts = [each["text"] for each in inner if each["type"] == "text"]
                    require(all(map(str.strip, texts)), "text must be non-empty")
                    if block.get("is_error"):
                        require(len(texts) == len(inner), "all content must be type `text`")
        require(not owed, "each tool_use needs its tool_result in the next message")

    def error(self, status, message):
        kinds = {400: "invalid_request", 401: "authentication", 404: "not_found"}
        kind = (kinds | {429: "rate_limit", 529: "overloaded"}).get(status, "api")
        return {"type": "error", "error": {"type": f"{kind}_error", "message": message}}

    def start(self):
        return [{"type": "message_start", "message": json.loads(json.dumps(self.whole))}]

    def _begin(self, block):
        events = self._close()
        self.blocks.append(dict(block))
        self.open = True
        index = len(self.blocks) - 1
        return [*events, {"type": "content_block_start", "index": index, "content_block": block}]

    def _close(self):
        was_open, self.open = self.open, False
        return [{"type": "content_block_stop", "index": len(self.blocks) - 1}] * was_open

    def _deltas(self, kind, key, parts):
        base = {"type": "content_block_delta", "index": len(self.blocks) - 1}
        return [base | {"delta": {"type": kind, key: part}} for part in parts]

    def text(self, text):
        goes_on = self.open and self.blocks[-1]["type"] == "text"
        events = [] if goes_on else self._begin({"type": "text", "text": ""})
        self.blocks[-1]["text"] += text
        return events + self._deltas("text_delta", "text", pieces(text))

    def think(self, text):
        events = self._begin({"type": "thinking", "thinking": "", "signature": ""})
        self.blocks[-1] |= {"thinking": text, "signature": "sig"}
        events += self._deltas("thinking_delta", "thinking", pieces(text))
        return events + self._deltas("signature_delta", "signature", ["sig"])

    def call(self, call):
        events = self._begin({"type": "tool_use", "id": call.id, "name": call.name, "input": {}})
        self.blocks[-1]["input"] = call.arguments
        parts = pieces(encoded(call.arguments), 9)
        return events + self._deltas("input_json_delta", "partial_json", parts) + self._close()

    def end(self, ran_out):
        called = any(block["type"] == "tool_use" for block in self.blocks)
        reason = "max_tokens" if ran_out else "tool_use" if called else "end_turn"
        self.whole["stop_reason"], self.whole["usage"]["output_tokens"] = reason, OUTPUT_TOKENS
        delta = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
        return [*self._close(), {"type": "message_delta", **delta}, {"type": "message_stop"}]


class Chat(Dialect):
    def __init__(self, body):
        self.base = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
        self.counted = (body.get("stream_options") or {}).get("include_usage")
        self.message = {"role": "assistant", "content": None}

    @staticmethod
    def check(body, headers):
        refuse_any(tool_checks.chat_refusals(body.get("tools", [])))
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
        require(body.get("tools") != [], "tools: empty array")
        owed = set()
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in owed, "a tool message must answer a call")
                require('"image_url"' not in json.dumps(message), "images are only for role user")
                owed.remove(message["tool_call_id"])
                continue
            require(not owed, "each tool call must be followed by a tool message")
            calls = message.get("tool_calls", [])
            require(calls or message.get("content") is not None, "content is required")
            require(all(isinstance(c["function"]["arguments"], str) for c in calls), "arguments")
            require(all(0 < len(call["id"]) <= 40 for call in calls), "id: string too long")
            for call in calls:
                require_tool_name(call["function"]["name"])
            owed = {call["id"] for call in calls}
        require(not owed, "each tool call must be followed by a tool message")

    def _chunk(self, delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return self.base | {"object": "chat.completion.chunk", "choices": [choice]}

    def start(self):
        return [self._chunk({"role": "assistant", "content": None})]

    def text(self, text):
        self.message["content"] = (self.message["content"] or "") + text
        return [self._chunk({"content": piece}) for piece in pieces(text)]

    def think(self, text):
        self.message["reasoning_content"] = text
        return [self._chunk({"reasoning_content": piece}) for piece in pieces(text)]

    def call(self, call):
        calls, arguments = self.message.setdefault("tool_calls", []), encoded(call.arguments)
        head = {"id": call.id, "type": "function"}
        fragments = [head | {"function": {"name": call.name, "arguments": ""}}]
        fragments += [{"function": {"arguments": piece}} for piece in pieces(arguments, 9)]
        events = [self._chunk({"tool_calls": [{"index": len(calls), **f}]}) for f in fragments]
        calls.append(head | {"function": {"name": call.name, "arguments": arguments}})
        return events

    def end(self, ran_out):
        reason = "length" if ran_out else "tool_calls" if "tool_calls" in self.message else "stop"
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        choice = {"index": 0, "message": self.message, "finish_reason": reason}
        self.whole = self.base | {"object": "chat.completion", "choices": [choice], "usage": usage}
        counts = [self._chunk({}) | {"choices": [], "usage": usage}] if self.counted else []
        return [self._chunk({}, reason), *counts, "[DONE]"]


class Responses(Dialect):
    def __init__(self, body):
        self.items = []
        self.whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"]}
        self.whole |= {"status": "in_progress", "output": self.items}
        self.open = False

    @staticmethod
    def check(body, headers):
        tools = [tool for tool in body.get("tools", []) if tool["type"] not in NAMELESS_TOOLS]
        tools += [inner for tool in tools if tool["type"] == "namespace" for inner in tool["tools"]]
        require(all("name" in tool for tool in tools), "tools[0].name is missing")
        refuse_any(tool_checks.openai_refusals(t for t in tools if t["type"] == "function"))
        items = body["input"]
        calls = {i["call_id"] for i in items if i.get("type") == "function_call"}
        outputs = {i["call_id"] for i in items if i.get("type") == "function_call_output"}
        require(calls == outputs, "No tool output found for function call")
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            if item.get("type") == "function_call":
                require_tool_name(item["name"])
            if item.get("type") == "reasoning":
                require(item.get("encrypted_content") == "sealed", "reasoning item not found")
                require(following.get("role") != "user", "reasoning without its following item")

    def failed(self, status, message):
        error = {"code": "server_error", "message": message}
        response = self.whole | {"status": "failed", "error": error}
        return [{"type": "response.failed", "response": response}]

    def start(self):
        return [{"type": "response.created", "response": self.whole | {"output": []}}]

    def _event(self, kind, **fields):
        return {"type": f"response.{kind}", "output_index": len(self.items) - 1, **fields}

    def _begin(self, added, **later):
        events = self._close()
        self.items.append(added | later)
        self.open = True
        return [*events, self._event("output_item.added", item=added)]

    def _close(self):
        was_open, self.open = self.open, False
        if not was_open:
            return []
        if self.items[-1]["type"] != "reasoning":
            self.items[-1]["status"] = "completed"
        return [self._event("output_item.done", item=self.items[-1])]

    def text(self, text):
        events, part = [], {"type": "output_text", "text": "", "annotations": []}
        if not (self.open and self.items[-1]["type"] == "message"):
            item = {"id": f"msg_{len(self.items)}", "type": "message", "role": "assistant"}
            events = self._begin(item | {"content": []}, content=[dict(part)], phase="final_answer")
            events.append(self._event("content_part.added", content_index=0, part=part))
        self.items[-1]["content"][0]["text"] += text
        place = {"content_index": 0, "item_id": self.items[-1]["id"], "logprobs": []}
        place["sequence_number"] = 0
        return events + [self._event("output_text.delta", delta=p, **place) for p in pieces(text)]

    def think(self, text):
        item = {"id": f"rs_{len(self.items)}", "type": "reasoning", "summary": []}
        summary = [{"type": "summary_text", "text": text}]
        events = self._begin(item, summary=summary, encrypted_content="sealed")
        kind = "reasoning_summary_text.delta"
        return events + [self._event(kind, delta=p, summary_index=0) for p in pieces(text)]

    def call(self, call):
        item = {"id": f"fc_{call.id}", "type": "function_call", "call_id": call.id}
        item["name"] = call.name
        if call.namespace:
            item["namespace"] = call.namespace
        if call.is_free_form:
            item |= {"type": "custom_tool_call", "input": ""}
            return self._begin(item, input=call.arguments) + self._close()
        item["arguments"] = ""
        return self._begin(item, arguments=encoded(call.arguments)) + self._close()

    def end(self, ran_out):
        events = self._close()
        self.whole["status"] = "incomplete" if ran_out else "completed"
        self.whole["usage"] = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        self.whole["usage"]["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        self.whole["incomplete_details"] = {"reason": "max_output_tokens"} if ran_out else None
        return [*events, {"type": f"response.{self.whole['status']}", "response": self.whole}]


class Ollama(Dialect):
    content_type = "application/x-ndjson"

    def __init__(self, body):
        self.model = body["model"]
        self.message = {"role": "assistant", "content": ""}

    @staticmethod
    def check(body, headers):
        refuse_any(tool_checks.ollama_refusals(body.get("tools", [])))
        for message in body["messages"]:
            require(isinstance(message["content"], str), "cannot unmarshal content into a string")
            for call in message.get("tool_calls", []):
                require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal string")

    def frame(self, event):
        return json.dumps(event, ensure_ascii=False).encode() + b"\n"

    def error(self, status, message):
        return {"error": message}

    def _line(self, **fields):
        message = {"role": "assistant", "content": ""} | fields
        return {"model": self.model, "message": message, "done": False}

    def text(self, text):
        self.message["content"] += text
        return [self._line(content=piece) for piece in pieces(text)]

    def think(self, text):
        self.message["thinking"] = text
        return [self._line(thinking=piece) for piece in pieces(text)]

    def call(self, call):
        calls = self.message.setdefault("tool_calls", [])
        function = {"index": len(calls), "name": call.name, "arguments": call.arguments}
        calls.append({"id": call.id, "function": function})
        return [self._line(tool_calls=calls[-1:])]

    def end(self, ran_out):
        last = self._line() | {"done": True, "done_reason": "length" if ran_out else "stop"}
        last |= {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        self.whole = last | {"message": self.message}
        return [last]


class Gemini(Dialect):
    """`generateContent`. The model and the wish for a stream are in the path, not in the body."""

    needs_key = True

    def __init__(self, body):
        self.parts = []

    @staticmethod
    def check(body, headers):
        require(body.get("contents"), "contents is not specified")
        owed = 0
        for content in body["contents"]:
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            require(content["parts"], "contents.parts must not be empty")
            answers = sum("functionResponse" in part for part in content["parts"])
            require(answers == owed, "each function call needs one function response")
            owed = sum("functionCall" in part for part in content["parts"])
        for tool in body.get("tools", []):
            for function in tool.get("functionDeclarations", []):
                require(re.fullmatch(r"[a-zA-Z_][\w.:-]{0,127}", function["name"]), "Invalid name")

    def error(self, status, message):
        names = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
        name = names.get(status, "INTERNAL")
        return {"error": {"code": status, "message": message, "status": name}}

    def _chunks(self, *parts):
        self.parts += parts
        return [_gemini_answer([part]) for part in parts]

    def text(self, text):
        return self._chunks(*({"text": piece} for piece in pieces(text)))

    def think(self, text):
        return self._chunks({"text": text, "thought": True})

    def call(self, call):
        function = {"id": call.id, "name": call.name, "args": call.arguments}
        return self._chunks({"functionCall": function, "thoughtSignature": "c2ln"})

    def end(self, ran_out):
        counts = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
        usage = {"usageMetadata": counts | {"totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS}}
        reason = "MAX_TOKENS" if ran_out else "STOP"
        self.whole = _gemini_answer(self.parts, finishReason=reason) | usage
        return [_gemini_answer([{"text": ""}], finishReason=reason) | usage]


def _gemini_answer(parts, **more):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **more}]}


GEMINI_PATH = "/v1beta/models/{model}:{method}"
BY_PATH = {
    "/v1/messages": Anthropic,
    "/v1/chat/completions": Chat,
    "/v1/responses": Responses,
    "/api/chat": Ollama,
}
