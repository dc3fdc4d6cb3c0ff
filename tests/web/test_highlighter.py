"""Code is coloured in a child process, and comes back whole whatever happens to that."""

import asyncio
import os
import signal
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce.channels.web import highlighter as module
from cauce.channels.web.highlighter import Code, Highlighter
from cauce.channels.web.highlighter_worker import piece_ends
from cauce.process.launcher import PlainLauncher
from tests.support.waiting import running, until

NUMBER = Code("1", "python")
COLOURED = [[("number", "1")]]
PLAIN = [[("", "1")]]


class RecordingLauncher(PlainLauncher):
    """Keeps each worker that it starts, and what was written to them."""

    def __init__(self):
        super().__init__()
        self.workers, self.written = [], []

    async def start(self, argv, **options):
        worker = await super().start(argv, **options)
        write = worker.write

        def recording(data):
            self.written.append(data)
            write(data)

        worker.write = recording
        self.workers.append(worker)
        return worker


@pytest.fixture
def launcher():
    return RecordingLauncher()


@pytest.fixture
async def highlighter(launcher):
    made = Highlighter(launcher)
    yield made
    await made.close()
    assert not any(running(worker.pid) for worker in launcher.workers)


async def frozen_worker(highlighter, launcher):
    """It answers no more, like one that is stuck in a regular expression."""
    await highlighter.pieces([NUMBER])
    launcher.written.clear()
    os.kill(launcher.workers[-1].pid, signal.SIGSTOP)
    return launcher.workers[-1]


async def test_each_kind_is_found_and_one_worker_serves_all(highlighter, launcher):
    assert not launcher.workers
    [pieces] = await highlighter.pieces([Code("def f(): return 'a', 1, None # b", "python")])
    assert [piece for piece in pieces if piece[0]] == [
        *(("keyword", "def"), ("call", "f"), ("keyword", "return"), ("string", "'a'")),
        *(("number", "1"), ("name", "None"), ("comment", "# b")),
    ]
    assert await highlighter.pieces([NUMBER]) == COLOURED
    assert len(launcher.workers) == 1


@pytest.mark.parametrize(
    ("code", "piece"),
    [
        (Code("echo a", "SH"), ("call", "echo")),
        (Code("let a // b", "js"), ("comment", "// b")),
        (Code("a: b", "yml"), ("name", "a")),
        (Code('{"a": 1} // b', "jsonc"), ("name", '"a"')),
        (Code("echo 1;", "php"), ("keyword", "echo")),
        (Code("pass", filename="src/A.PY"), ("keyword", "pass")),
        (Code("FROM a", filename="ci/Dockerfile"), ("keyword", "FROM")),
        (Code("pass", "python", "a.json"), ("keyword", "pass")),
        (Code("pass", "no-such", "a.py"), ("keyword", "pass")),
        (Code("\ufeff[a]\r\nb = 1\r\n", "ini"), ("keyword", "\ufeff[a]")),
        (Code("cat <<A\r\nb\r\nA\r\nif", "sh"), ("keyword", "if")),
        (Code("a = 'b\\\r\nc'", "python"), ("string", "'b\\\r\nc'")),
        (Code("\n\t'\ud83d\ude00\ud800' + 1\n\n", "python"), ("string", "'\ud83d\ude00\ud800'")),
    ],
)
async def test_the_lexer_is_found_by_name_and_reads_any_text(highlighter, code, piece):
    [pieces] = await highlighter.pieces([code])
    assert piece in pieces
    assert "".join(text for _, text in pieces) == code.text


async def test_a_language_is_never_guessed(highlighter):
    text = "#!/usr/bin/env python\nimport os\n"
    codes = [Code(text), Code(text, "no-such"), Code(text, "\ud800\0*", "\n[\0"), Code("", "c")]
    assert await highlighter.pieces(codes) == [[("", code.text)] for code in codes]


BITS = [*" \t\n\r\0\ufeff\ud800😀\"'`#<>{}\\$:=1a", "\r\n", "if ", "/*", "```py\n", "$ ", ">>> "]
LANGUAGES = ["python", "sh", "js", "json", "yaml", "html", "md", "c", "diff", "console", "pycon"]


@given(st.lists(st.sampled_from(BITS)).map("".join), st.sampled_from(LANGUAGES))
def test_the_pieces_cover_the_text_and_neighbours_differ(text, language):
    ends = piece_ends(text, language, "")
    assert ends[-1][1] == len(text)
    assert all(one[0] != other[0] and 0 < one[1] < other[1] for one, other in pairwise(ends))


def test_from_where_a_lexer_alters_the_text_it_is_plain(monkeypatch):
    from pygments.lexers.python import PythonLexer
    from pygments.token import Keyword, Number

    tokens = [(0, Keyword, "if"), (3, Number, "1")]
    monkeypatch.setattr(PythonLexer, "get_tokens_unprocessed", lambda self, text: tokens)
    assert piece_ends("if 1", "python", "") == [("keyword", 2), ("", 4)]


async def test_a_large_file_is_coloured_and_a_larger_one_is_plain(highlighter, monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT_SECS", 0.0)  # Its length alone must earn it the time.
    text = f"1 # {'a' * 100}\n" * 20_000
    longer = text.ljust(module.MAX_CHARS + 1)
    large, larger = await highlighter.pieces([Code(text, "python"), Code(longer, "python")])
    assert large.count(("number", "1")) == 20_000
    assert larger == [("", longer)]


async def test_a_slow_text_is_plain_and_is_tried_once(highlighter, launcher, monkeypatch):
    stuck = await frozen_worker(highlighter, launcher)
    with monkeypatch.context() as patch:
        patch.setattr(module, "TIMEOUT_SECS", 0.05)
        assert await highlighter.pieces([Code("2", "python")]) == [[("", "2")]]
    assert not running(stuck.pid)
    assert await highlighter.pieces([Code("2", "python"), NUMBER]) == [[("", "2")], *COLOURED]


async def test_a_text_that_ends_the_worker_is_plain(highlighter, launcher):
    worker = await frozen_worker(highlighter, launcher)
    asking = asyncio.create_task(highlighter.pieces([Code("2", "python"), NUMBER]))
    await until(lambda: launcher.written)
    os.kill(worker.pid, signal.SIGKILL)
    assert await asking == [[("", "2")], *COLOURED]


async def test_a_worker_that_died_between_texts_is_replaced(highlighter, launcher):
    await highlighter.pieces([NUMBER])
    os.kill(launcher.workers[0].pid, signal.SIGKILL)
    await until(lambda: launcher.workers[0].exit_code)
    assert await highlighter.pieces([NUMBER]) == COLOURED


async def test_an_idle_worker_is_ended(highlighter, launcher, monkeypatch):
    monkeypatch.setattr(module, "IDLE_SECS", 0.01)
    await highlighter.pieces([NUMBER])
    await until(lambda: launcher.workers[0].exit_code)
    assert await highlighter.pieces([NUMBER]) == COLOURED


async def test_callers_at_once_get_their_own_answers(highlighter, launcher):
    texts = ["1" * length for length in range(1, 20)]
    answers = await asyncio.gather(*(highlighter.pieces([Code(text, "py")]) for text in texts))
    assert answers == [[[("number", text)]] for text in texts]
    assert len(launcher.workers) == 1


async def test_cancelled_callers_leave_no_answer_and_no_work_behind(highlighter, launcher):
    worker = await frozen_worker(highlighter, launcher)
    callers = [asyncio.create_task(highlighter.pieces([Code(text, "py")])) for text in ("if", "or")]
    await until(lambda: launcher.written)
    for caller in callers:
        caller.cancel()
    await asyncio.wait(callers)
    os.kill(worker.pid, signal.SIGCONT)
    assert await highlighter.pieces([NUMBER]) == COLOURED
    assert len(launcher.written) == 2 and launcher.workers == [worker]


async def test_closing_answers_those_who_wait_and_starts_nothing_more(highlighter, launcher):
    worker = await frozen_worker(highlighter, launcher)
    callers = asyncio.gather(highlighter.pieces([NUMBER]), highlighter.pieces([NUMBER]))
    await until(lambda: launcher.written)
    await highlighter.close()
    assert await callers == [PLAIN, PLAIN]
    assert await highlighter.pieces([NUMBER]) == PLAIN
    assert launcher.workers == [worker]


@pytest.mark.parametrize("missing", ["sys.executable", f"{module.__name__}._WORKER"])
async def test_a_worker_that_cannot_start_is_tried_again_only_later(
    highlighter, monkeypatch, caplog, tmp_path, missing
):
    with monkeypatch.context() as patch:
        patch.setattr(missing, str(tmp_path / "missing"))
        assert await highlighter.pieces([NUMBER, NUMBER]) == PLAIN * 2
    assert caplog.text.count("cannot be started") == 1
    later = asyncio.get_running_loop().time() + module.RETRY_START_SECS
    with monkeypatch.context() as patch:
        patch.setattr(asyncio.get_running_loop(), "time", lambda: later)
        assert await highlighter.pieces([NUMBER]) == COLOURED


async def test_the_worker_gets_no_secret_and_no_local_module(highlighter, launcher, monkeypatch):
    Path("json.py").write_text("raise SystemExit")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    monkeypatch.setenv("BOT_TOKEN", "dummy")
    assert await highlighter.pieces([NUMBER]) == COLOURED
    if (process := Path(f"/proc/{launcher.workers[0].pid}")).exists():
        assert b"BOT_TOKEN" not in (process / "environ").read_bytes()
        assert (process / "cwd").readlink() == Path("/")
        assert b"\0-P\0-S\0" in (process / "cmdline").read_bytes()
