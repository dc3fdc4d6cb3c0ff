"""Markdown as the small set of HTML that Matrix allows. All text is escaped."""

from html import escape

from markdown_it.token import Token

from cauce.output.block_renderer import BlockRenderer

_RENAMED = {"s": "del"}


def render_html(text: str) -> str:
    html = "".join(html_blocks(text))
    # Clients put margins around a paragraph.
    alone = html.startswith("<p>") and html.find("</p>") == len(html) - 4
    return html[3:-4] if alone else html


@BlockRenderer
def html_blocks(tokens: list[Token]) -> str:
    return "".join(map(_render, tokens))


def _render(token: Token) -> str:
    match token.type:
        case "inline":
            return "".join(map(_render, token.children or []))
        case "text":
            return escape(token.content, quote=False)
        case "code_inline":
            return f"<code>{escape(token.content, quote=False)}</code>"
        case "fence" | "code_block":
            language = f' class="language-{escape(token.info)}"' if token.info else ""
            return f"<pre><code{language}>{escape(token.content, quote=False)}</code></pre>"
    if token.hidden:
        return ""
    tag = _RENAMED.get(token.tag, token.tag)
    if token.nesting < 0:
        return f"</{tag}>"
    kept = [(key, token.attrs[key]) for key in ("href", "title", "start") if key in token.attrs]
    return "<" + " ".join([tag, *(f'{key}="{escape(str(value))}"' for key, value in kept)]) + ">"
