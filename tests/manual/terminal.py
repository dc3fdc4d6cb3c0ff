"""A reader's terminal: it runs the manual's commands as they are typed, in a HOME of its own."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tests.manual.pages import ROOT, shows
from tests.support.command import CAUCE
from tests.support.waiting import until

END_OF_INPUT = b"\x04"


class Program:
    """One command line in bash, on a pseudo-terminal."""

    def __init__(self, line):
        self.line, self._output = line, b""

    async def start(self, folder, env):
        self._terminal, theirs = os.openpty()
        self.process = await asyncio.create_subprocess_exec(
            *("bash", "-c", self.line),
            cwd=folder,
            env=env,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)
        os.set_blocking(self._terminal, False)

    @property
    def output(self):
        with suppress(OSError):  # There is nothing more for now, or the program has ended.
            while more := os.read(self._terminal, 1 << 16):
                self._output += more
        return self._output.decode(errors="replace")

    async def prints(self, shown):
        await until(lambda: shows(shown, self.output) or self.process.returncode is not None)
        assert shows(shown, self.output), f"$ {self.line}\n{self.output}"

    async def answer(self, question, typed):
        await self.prints(question)
        os.write(self._terminal, f"{typed}\n".encode())

    async def succeeds(self):
        def has_ended():
            assert "Traceback" not in self.output, self.output
            return self.process.returncode is not None

        await until(has_ended)
        assert self.process.returncode == 0, f"$ {self.line}\n{self.output}"

    async def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGTERM)
        if self.process.returncode is None:
            with suppress(OSError):
                os.write(self._terminal, END_OF_INPUT)  # It may be waiting for an answer.
        await self.process.wait()

    async def close(self):
        await self.stop()
        print(f"$ {self.line}\n{self.output}")
        os.close(self._terminal)


class Terminal:
    """It stands in a clone that has only `examples`, with `cauce` on its PATH."""

    def __init__(self, top, stack):
        self.home, self.folder, self._stack = top / "home", top / "clone", stack
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        (programs := top / "bin").mkdir()
        (programs / "cauce").write_text(f'#!/bin/sh\nexec {shlex.join(CAUCE)} "$@"\n')
        (programs / "cauce").chmod(0o755)
        self.home.mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.org\n")
        path = [programs, Path(sys.executable).resolve().parent, os.defpath]
        self.env = {"HOME": str(self.home), "PATH": os.pathsep.join(map(str, path)), "TERM": "dumb"}

    async def start(self, line):
        """It runs until the test ends, if it does not end by itself."""
        program = Program(line.removesuffix(" &"))
        await program.start(self.folder, self.env)
        self._stack.push_async_callback(program.close)
        return program

    async def run(self, line, shown=""):
        if line.startswith("cd ~/") and "&&" not in line:
            self.folder = self.home / line.removeprefix("cd ~/")
        program = await self.start(line)
        await program.succeeds()
        await program.prints(shown)
        return program.output

    async def follow(self, block):
        for line, shown in block.commands:
            await self.run(line, shown)
