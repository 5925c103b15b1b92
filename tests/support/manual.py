"""Reads the manual's Markdown pages, for the tests that hold them to the code."""

import itertools
import re
import textwrap
from typing import NamedTuple

import pytest

from tests.support.checks import ROOT

if not (ROOT / "docs").is_dir():
    pytest.skip("this copy of the tests has no manual", allow_module_level=True)

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^ *```(.*)\n((?:.*\n)*?) *```$", re.MULTILINE)
_TABLE = re.compile(r"^(\|.*)\n\|[-:| ]+\n((?:\|.*\n)+)", re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    line: int  # Of the code's first line, from 1.


class Section(NamedTuple):
    listing: str  # Its blocks of the language "text".
    prose: str  # From its heading on, without the blocks.


def blocks(page):
    text = page.read_text("utf-8")
    return [
        Block(match[1], textwrap.dedent(match[2]), text.count("\n", 0, match.start(2)) + 1)
        for match in _FENCED.finditer(text)
    ]


def prose(page):
    """Everything outside the fenced blocks."""
    return _FENCED.sub("", page.read_text("utf-8"))


def code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def as_script(page):
    """The page's Python samples, each on the lines that it has in the page."""
    lines = []
    for block in blocks(page):
        if block.language == "python":
            lines += [""] * (block.line - 1 - len(lines)) + block.code.splitlines()
    return "".join(line + "\n" for line in lines)


def anchors(page):
    """The names that GitHub gives the page's headings."""
    names = set()
    for heading in re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE):
        name = stem = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while name in names:
            repeats += 1
            name = f"{stem}-{repeats}"
        names.add(name)
    return names


def sections(page):
    """The page, cut before each heading."""
    text = page.read_text("utf-8")
    unfenced = _FENCED.sub(lambda match: " " * len(match[0]), text)
    starts = [match.start() for match in re.finditer(r"^#+ ", unfenced, re.MULTILINE)]
    return [
        Section(
            " ".join(match[2] for match in _FENCED.finditer(text[start:end]) if match[1] == "text"),
            unfenced[start:end],
        )
        for start, end in itertools.pairwise([*starts, None])
    ]


def table_rows(page):
    """Each row of each table, as a dict from its columns' headings to its cells."""

    def cells(line):
        return [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]

    return [
        dict(zip(cells(heading), cells(line), strict=True))
        for heading, body in _TABLE.findall(prose(page))
        for line in body.splitlines()
    ]
