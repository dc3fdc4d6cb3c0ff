"""Markdown on a terminal, redrawn in place while it grows."""

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner

from cauce.core.channel import Draft, Post
from cauce.core.errors import MessageGone
from cauce.output.markdown import parse
from cauce.output.wording import inert
from cauce.threads import on_daemon_thread

MAX_CHARS = 6000
"""Bounds the cost of one redraw."""
_MAX_INLINE_CHARS = 200

Lines = list[list[Segment]]


def fits(text: str) -> bool:
    return len(text) <= MAX_CHARS


class Screen:
    """The part of the terminal that answers are drawn on. The interactive terminal owns it."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live: Live | None = None
        self._spinner = Spinner("dots", "[dim]Ctrl-C stops", style="dim")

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

    async def print(self, text: str) -> None:
        lines = await self._render(text)
        if self._live is not None:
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
            # Rich's own parser drops whatever looks like HTML. Links are shown with their address.
            markdown = Markdown("", hyperlinks=False, code_theme="ansi_dark")
            markdown.parsed = parse(inert(text))
            lines = self._console.render_lines(markdown, pad=False)
            return [list(Segment.simplify(line)) for line in lines]

        if len(text) <= _MAX_INLINE_CHARS and "```" not in text:
            return render()
        return await on_daemon_thread(render)


class ScreenDraft(Draft):
    """One message on the screen, until it is printed for good. The reply's delivery owns it."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._printed = False

    async def update(self, post: Post) -> None:
        await self._refuse_if_printed()
        await self._screen.draft(post.text)

    async def finish(self, post: Post) -> None:
        await self._refuse_if_printed()
        await self._screen.print(post.text)
        self._printed = True

    async def discard(self) -> None:
        await self._refuse_if_printed()
        self._screen.clear_draft()

    async def _refuse_if_printed(self) -> None:
        if self._printed:
            await self._screen.print("*The model withdrew part of the text above.*")
            raise MessageGone("printed text cannot be changed")
