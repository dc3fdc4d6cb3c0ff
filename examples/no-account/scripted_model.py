"""A stand-in for a model: whatever it is asked, it makes the tutorial's one fix.

It speaks just enough of OpenAI's Chat Completions API: python scripted_model.py [PORT]
"""

import json
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECONDS_TO_STEER = 15
FIX = """def total(prices, discount):
    return max(sum(prices) - discount, 0)
"""
FIX_WITH_DECIMAL = """from decimal import Decimal


def total(prices, discount):
    return Decimal(max(sum(prices) - discount, 0))
"""
TEST = """import unittest

from cart import total


class Floor(unittest.TestCase):
    def test_a_total_is_never_negative(self):
        self.assertEqual(total([5], 9), 0)
"""


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": f"call_{time.time_ns()}", "function": function}]}


def answer(messages):
    """The pieces of the next answer. The earlier answers tell how far the script has come."""
    answers = [message for message in messages if message["role"] == "assistant"]
    step = len(answers)
    said = json.dumps([message for message in messages if message["role"] == "user"])
    wants_decimal = "decimal" in said.lower()
    wrote_decimal = "import Decimal" in json.dumps(answers)
    if step == 0:
        yield call("read_file", path="cart.py")
    elif step == 1:
        yield {"content": "A discount can be more than the prices. I will add a test first. "}
        time.sleep(SECONDS_TO_STEER)
        yield call("write_file", path="test_floor.py", content=TEST)
    elif step == 2 or (wants_decimal and not wrote_decimal):
        yield call("write_file", path="cart.py", content=FIX_WITH_DECIMAL if wants_decimal else FIX)
    elif step > 3 and messages[-1]["role"] == "user":
        yield {"content": "My script ends here. Send `/new` to play it again."}
    elif wrote_decimal:
        yield {"content": "The total now stops at zero, and is a `Decimal`."}
    else:
        yield {"content": "The total now stops at zero."}


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        """`cauce doctor` asks for the list of models."""
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"data": [{"id": "scripted"}]}')

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with suppress(ConnectionError):  # The turn was stopped.
            self.stream(request["messages"])

    def stream(self, messages):
        for piece in answer(messages):
            self.send_choice(delta=piece)
        self.send_choice(delta={}, finish_reason="tool_calls" if "tool_calls" in piece else "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def send_choice(self, **choice):
        self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, **choice}]})}\n\n".encode())

    def log_message(self, *_):
        return None


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8764
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Api)
    except OSError as error:
        sys.exit(
            f"Port {port}: {error.strerror}. If this script is running already, go on. "
            "If not, give it another port as its argument, and put that in the config's `base_url`."
        )
    print(f"The scripted model listens on port {port}.", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()
