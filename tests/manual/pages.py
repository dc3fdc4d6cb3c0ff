"""The manual as its tests read it: pages, with their code blocks, code spans, links and anchors."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MARKDOWN = MarkdownIt().enable("table")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    heading: str
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def commands(self):
        """Each with the output that is shown for it. An `sh` block shows none."""
        text = self.text.replace("\\\n", "")
        if self.language == "console":
            assert text.startswith("$ "), f"{self} begins with no command"
            return [each.partition("\n")[::2] for each in re.split(r"(?m)^\$ ", text)[1:]]
        lines = [re.sub(r"(^|\s+)#.*", "", line) for line in text.splitlines()]
        return [(line, "") for line in lines if line]


class Page:
    def __init__(self, path):
        self.path, self.name = path, str(path.relative_to(ROOT))
        self.text = path.read_text()
        self.tokens = MARKDOWN.parse(self.text)

    @cached_property
    def blocks(self):
        found, heading = [], ""
        for index, token in enumerate(self.tokens):
            if token.type == "heading_open":
                heading = self.tokens[index + 1].content
            elif token.type in ("fence", "code_block"):
                found.append(Block(self.name, token.map[0] + 1, heading, token.info, token.content))
        return found

    @cached_property
    def _inline(self):
        return [child for token in self.tokens for child in token.children or []]

    @property
    def spans(self):
        return [each.content for each in self._inline if each.type == "code_inline"]

    @property
    def links(self):
        found = [each.attrs.get("href") or each.attrs.get("src") for each in self._inline]
        return [*filter(None, found), *re.findall(r'<img src="([^"]+)"', self.text)]

    @property
    def anchors(self):
        """As GitHub makes them."""
        headings = [
            self.tokens[index + 1].content
            for index, token in enumerate(self.tokens)
            if token.type == "heading_open"
        ]
        return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}

    def block(self, heading, language):
        """The first under the heading that begins so."""
        below = [each for each in self.blocks if each.heading.startswith(heading)]
        return next(each for each in below if each.language == language)


PAGES = {
    page.name: page
    for page in map(Page, [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))])
}
TUTORIAL = PAGES["docs/tutorial.md"]


def blocks(*languages):
    return [each for page in PAGES.values() for each in page.blocks if each.language in languages]


def shows(shown, actual):
    """Whether `actual` has what the manual shows, in its order. `…` stands for anything."""
    rest = " ".join(actual.split())
    for part in shown.split("…"):
        if words := " ".join(part.split()):
            _, found, rest = rest.partition(words)
            if not found:
                return False
    return True
