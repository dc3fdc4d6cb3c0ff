"""Markdown on a terminal, redrawn in place while it grows."""

from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment
from rich.spinner import Spinner

from cauce.core.channel import Draft, Post
from cauce.core.errors import MessageGone
from cauce.output.markdown import parse
from cauce.output.wording import inert


def _rendered(text: str) -> Markdown:
    # Rich's own parser drops whatever looks like HTML. Links are shown with their address.
    markdown = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    markdown.parsed = parse(inert(text))
    return markdown


class _LastLines:
    """What fits on the screen of a growing text. Lines that scroll off cannot be redrawn."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines: list[list[Segment]] | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self._lines is None:
            self._lines = console.render_lines(_rendered(self._text), options, pad=False)
        for line in self._lines[-max(console.height - 2, 1) :]:
            yield from line
            yield Segment.line()


class Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._live: Live | None = None
        self._spinner = Spinner("dots", "[dim]Ctrl-C stops", style="dim")

    def draft(self, text: str | None) -> None:
        if self._live is None:
            self._live = Live(console=self._console, transient=True, refresh_per_second=10)
            self._live.start()
        self._live.update(
            Group(_LastLines(text), self._spinner) if text else self._spinner, refresh=True
        )

    def busy(self, active: bool) -> None:
        if active and self._live is None:
            self.draft(None)
        elif not active and self._live is not None:
            self._live.stop()
            self._live = None

    def print(self, text: str) -> None:
        if self._live is not None:
            self.draft(None)
        self._console.print(_rendered(text))
        self._console.print()


class ScreenDraft(Draft):
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._printed = False

    async def update(self, post: Post) -> None:
        self._unprinted().draft(post.text)

    async def finish(self, post: Post) -> None:
        self._unprinted().print(post.text)
        self._printed = True

    async def discard(self) -> None:
        self._unprinted().draft(None)

    def _unprinted(self) -> Screen:
        if self._printed:
            self._screen.print("*The model withdrew part of the text above.*")
            raise MessageGone("printed text cannot be changed")
        return self._screen
