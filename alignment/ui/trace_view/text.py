"""Untrusted text as HTML. Formatting may change how text looks, never what it says."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape, unescape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

# Text beyond this is not formatted, and the browser lays it out only once its fold is opened.
PAGE_CHARACTERS = 20_000
_LINE_CHARACTERS = 80

_MAY_BE_MARKDOWN = re.compile(r"[*`]|\]\(|^ *+(?:#{1,6} |[-+] |\d+[.)] |[-|: ]{3,}$)", re.MULTILINE)
_TAG = re.compile(r'<li value="(\d+)">|<[^>]*>')
_NOT_A_LETTER = re.compile(r"[\W_]+")


def text_html(text: str, *, markdown: bool = False, lines: int = 14) -> str:
    """Return the text as HTML. What goes well past `lines` lines is folded."""
    if len(text) > PAGE_CHARACTERS:
        first, *rest = _pages(text)
        more = "".join(_plain(page, "t-text t-page") for page in rest)
        return _clipped(_plain(first), text, lines, more)
    formatted = _formatted(text) if markdown and _MAY_BE_MARKDOWN.search(text) else None
    html = (
        f'<div class="t-formatted">{formatted}</div>{_plain(text, "t-text t-exact")}'
        if formatted
        else _plain(text)
    )
    return _clipped(html, text, lines) if line_count(text) > lines * 1.6 else html


def line_count(text: str) -> int:
    """Return about how many lines the text fills on screen."""
    return sum(len(line) // _LINE_CHARACTERS + 1 for line in text.split("\n"))


def _plain(text: str, classes: str = "t-text") -> str:
    return f'<div class="{classes}" dir="auto">{escape(text, quote=False)}</div>'


def _clipped(html: str, text: str, lines: int, more: str = "") -> str:
    return (
        f'<div class="t-long"><div class="t-clip t-lines-{lines}">{html}</div><details class="t-more">'
        f'<summary><span class="t-when-closed">Show all {len(text):,} characters</span>'
        f'<span class="t-when-open">Show less</span></summary>{more}</details></div>'
    )


def _pages(text: str) -> list[str]:
    """Breaks at the end of a line, else of a word, so that a search still finds what is at the break."""
    pages, start = [], 0
    while len(text) - start > PAGE_CHARACTERS:
        middle, limit = start + PAGE_CHARACTERS // 2, start + PAGE_CHARACTERS
        end = text.rfind("\n", middle, limit) + 1 or text.rfind(" ", middle, limit) + 1 or limit
        pages.append(text[start:end])
        start = end
    return [*pages, text[start:]]


def _formatted(text: str) -> str | None:
    """None where Markdown would lose something: indentation, a table's extra cells, very deep lists."""
    parser = _parser()
    tokens = parser.parse(text)
    if any(token.type == "code_block" or _is_year(token) for token in tokens):
        return None
    html: str = parser.renderer.render(tokens, parser.options, {})
    shown = unescape(_TAG.sub(r"\1", html))
    return html if _NOT_A_LETTER.sub("", shown) == _NOT_A_LETTER.sub("", text) else None


def _is_year(token: Token) -> bool:
    """As in "2019. It was…", which Markdown takes for a numbered list."""
    return token.type == "list_item_open" and len(token.info) > 2


class _Parser(MarkdownIt):
    """Addresses are only ever shown as text, so they stay as written."""

    def normalizeLink(self, url: str) -> str:
        return url

    def validateLink(self, url: str) -> bool:
        """Accept only web and mail addresses: `handlers[0](event)` is code, not a link."""
        return url.startswith(("http://", "https://", "mailto:", "www."))


@cache
def _parser() -> MarkdownIt:
    # Left off: HTML, images, escapes and entities (`\(`, `&lt;`), quotes ("> 5 mg") and link definitions.
    rules = ["backticks", "code", "emphasis", "fence", "heading", "hr", "link", "list", "table"]
    parser = _Parser("zero").enable(rules)
    parser.core.ruler.push("keep_meaning", _keep_meaning)
    parser.add_render_rule("fence", _fence)
    return parser


def _keep_meaning(state: StateCore) -> None:
    for place, token in enumerate(state.tokens):
        if token.type == "inline":
            _keep_inline_meaning(token.children or [])
        elif token.type == "list_item_open":  # Lists keep their own numbers and signs.
            marker = {"-": "t-minus", "+": "t-plus"}.get(token.markup)
            token.attrs = {"value": token.info} if token.info else {"class": marker} if marker else {}
        elif token.type == "heading_open":  # A trace's headings stay out of the page's outline.
            title, close = state.tokens[place + 1 : place + 3]
            token.tag = close.tag = "p"
            token.attrs = {"dir": "auto"}
            if token.markup == "#" and (title.content[:1].islower() or title.content[:1].isdigit()):
                # "# of patients", or a comment in code.
                title.children = [Token("text", "", 0, content=token.markup + " "), *(title.children or [])]
            else:
                token.attrs["class"] = "t-heading"
        elif token.type in ("paragraph_open", "bullet_list_open", "ordered_list_open", "table_open"):
            token.hidden = False  # Line breaks are kept by paragraph, so tight lists need theirs too.
            if token.level == 0:  # An outer block takes its direction only from text that has none set.
                token.attrs["dir"] = "auto"
        elif token.type == "paragraph_close":
            token.hidden = False
        elif token.type in ("th_open", "td_open"):
            token.attrs = {}


def _keep_inline_meaning(tokens: list[Token]) -> None:
    """Links become text with their address. The signs in `2*3*4` and `__init__` are not emphasis."""
    opened: list[tuple[Token, bool]] = []
    before = ""
    for place, token in enumerate(tokens):
        if token.type == "link_open":  # An image or a numbered citation keeps its brackets.
            opened.append((token, before == "!" or tokens[place + 1].content.isdigit()))
        elif token.nesting == 1:
            in_word = before.isascii() and (before.isalnum() or before in (")", "/"))
            opened.append((token, "_" in token.markup or in_word))
        elif token.nesting == -1:
            opening, literal = opened.pop()
            if token.type == "link_close":
                address = " ".join(str(value) for value in opening.attrs.values())
                _make_text(opening, "[" if literal else "")
                _make_text(token, f"{']' if literal else ''} ({address})")
            elif literal:
                _make_text(opening, opening.markup)
                _make_text(token, token.markup)
        before = token.content[-1:] or before


def _make_text(token: Token, content: str) -> None:
    token.type, token.content = "text", content


def _fence(_renderer: Any, tokens: Sequence[Token], place: int, *_: Any) -> str:
    token = tokens[place]
    language = f'<span class="t-language">{escape(token.info)}</span>' if token.info.strip() else ""
    return f'<pre dir="ltr">{language}{escape(token.content, quote=False)}</pre>'
