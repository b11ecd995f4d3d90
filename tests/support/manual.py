"""Reading the manual's pages and their fenced blocks."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass(frozen=True)
class Block:
    """`file` is the name that the sentence before it gives, as in "Save this as `gate.toml`:"."""

    language: str
    text: str
    file: str | None


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def rows_of(name):
    """The cells of each table row on a page."""
    return [line[2:-2].split(" | ") for line in text_of(name).splitlines() if line.startswith("| ")]


def code_in(text):
    return set(re.findall("`([^`]+)`", text))


def documented(command):
    """The row of a command, such as "judges try", in the reference, with the shapes that it names."""
    rows = {re.sub(r"\]\(.*|[\[`]", "", row[0]): " ".join(row[1:]) for row in rows_of("commands.md")}
    return " ".join([rows[command], *(rows[shape] for shape in re.findall(r"\*\w+\*", rows[command]))])


def blocks_of(text):
    parts = [token for token in MarkdownIt().parse(text) if token.type in ("inline", "fence")]
    found = []
    for before, part in pairwise(parts):
        if part.type == "fence":
            named = re.search(r"\bas `([\w-]+\.\w+)`[^`.]*:$", before.content)
            found.append(Block(part.info, part.content, named and named[1]))
    return found
