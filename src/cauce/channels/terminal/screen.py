"""Markdown on a terminal, redrawn in place while it grows."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.markdown import Markdown, TableElement
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from cauce.core.channel import Draft, Post
from cauce.core.errors import MessageGone
from cauce.output.markdown import parse
from cauce.output.wording import inert
from cauce.threads import on_daemon_thread

MAX_CHARS = 6000
"""Bounds the cost of one redraw."""
_MAX_INLINE_CHARS = 200
_HINT = Text("Type to steer · Ctrl-C stops", style="dim")

Lines = list[list[Segment]]


def fits(text: str) -> bool:
    return len(text) <= MAX_CHARS


def _typed(line: str) -> Text:
    return Text.assemble(("› ", "bold cyan"), inert(line))


class _WholeTable(TableElement):
    """A word that is wider than its column goes on in the next line. Rich would cut it short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class Rendered(Markdown):
    """Rich's layout of cauce's own reading. Rich's parser drops whatever looks like HTML."""

    elements: ClassVar = {**Markdown.elements, "table_open": _WholeTable}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False, code_theme="ansi_dark")  # Links show their address.
        self.parsed = parse(inert(text))


class Screen:
    """The part of the terminal that answers are drawn on. The interactive terminal owns it."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live: Live | None = None
        self._spinner = Spinner("dots", _HINT, style="dim")

    async def draft(self, text: str) -> None:
        """Only as many lines as the screen holds. Those that scroll off cannot be redrawn."""
        lines = await self._render(text)
        height = max(self._console.height - 2, 1)
        self._redraw(Group(SegmentLines(lines[-height:], new_lines=True), self._spinner))

    def clear_draft(self) -> None:
        self._redraw(self._spinner)

    def busy(self, active: bool) -> None:
        if active and self._live is None:
            self.clear_draft()
        elif not active and self._live is not None:
            self._live.stop()
            self._live = None

    def show_typed(self, unfinished: str) -> None:
        """Show as much of the end of the line as fits beside the spinner."""
        end = unfinished[-max(self._console.width - 5, 1) :]
        self._spinner.update(text=_typed(end) if unfinished else _HINT)

    def print_typed(self, line: str) -> None:
        self._console.print(_typed(line), end="\n\n")

    async def print(self, text: str, ends_draft: bool = False) -> None:
        """Print above the draft. With `ends_draft`, the text takes that draft's place."""
        lines = await self._render(text)
        if ends_draft and self._live is not None:
            self.clear_draft()
        self._console.print(SegmentLines(lines, new_lines=True), crop=False)
        self._console.print()

    def _redraw(self, content: RenderableType) -> None:
        if self._live is None:
            self._live = Live(console=self._console, transient=True, refresh_per_second=10)
            self._live.start()
        self._live.update(content, refresh=True)

    async def _render(self, text: str) -> Lines:
        """Rich takes a tenth of a second over a page of tables, or to load a highlighter."""

        def render() -> Lines:
            lines = self._console.render_lines(Rendered(text), pad=False)
            return [list(Segment.simplify(line)) for line in lines]

        if len(text) <= _MAX_INLINE_CHARS and "```" not in text:
            return render()
        return await on_daemon_thread(render)


class ScreenDraft(Draft):
    """One message on the screen, until it is printed for good. The reply's delivery owns it."""

    def __init__(self, screen: Screen, take_screen: Callable[[], Awaitable[None]]) -> None:
        self._screen = screen
        self._take_screen = take_screen
        self._drawn = self._printed = False

    async def update(self, post: Post) -> None:
        await self._take_screen()
        await self._refuse_if_printed()
        await self._screen.draft(post.text)
        self._drawn = True

    async def finish(self, post: Post) -> None:
        await self._take_screen()
        await self._refuse_if_printed()
        await self._screen.print(post.text, ends_draft=self._drawn)
        self._printed = True

    async def discard(self) -> None:
        await self._refuse_if_printed()
        self._screen.clear_draft()

    async def _refuse_if_printed(self) -> None:
        if self._printed:
            await self._screen.print("*The model withdrew part of the text above.*")
            raise MessageGone("printed text cannot be changed")
