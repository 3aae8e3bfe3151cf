"""Maze files: thin-wall text as micromouse builders keep it, and MovingAI grids."""

import re
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from tnt_gym.envs.layout import MAX_SIDE, Layout, open_layout

MAX_BYTES = 10 * MAX_SIDE**2
"""A little more than thin-wall text of the largest maze needs."""

_POST_LINE = re.compile(r"[o+](?:(?:---|   )[o+])*+")
_CELL_LINE = re.compile(r"[| ](?:(?: [SG] |   )[| ])*+")


def read_text(path: str | PathLike[str]) -> str:
    """Return the text of a layout file."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read the layout {fspath(path)!r}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"{fspath(path)} is not UTF-8 text: {error.reason}") from error
    if len(text) > MAX_BYTES:
        raise ValueError(f"{fspath(path)} is too large: a layout has at most {MAX_SIDE} cells a side")
    return text


def read_maze(path: str | PathLike[str]) -> Layout:
    """Read a maze file of either form. Only the content tells them apart."""
    return parse_maze(read_text(path), fspath(path))


def parse_maze(text: str, name: str = "the maze") -> Layout:
    """Parse the text of a maze file. Errors give `name` and the line."""
    body = text.lstrip()
    first = text.count("\n", 0, len(text) - len(body)) + 1
    if not body:
        raise _error(name, 1, "the file is empty")
    lines = [line.rstrip() for line in body.rstrip().split("\n", 2 * MAX_SIDE + 1)]
    if len(lines) > 2 * MAX_SIDE + 1:
        raise _error(name, first + len(lines) - 1, f"too many lines: a maze has at most {MAX_SIDE} cells a side")
    if not re.match(r"type|[o+](---|   )", body):
        raise _error(
            name, first, "unknown format: expected thin-wall text (o---o or +---+) or MovingAI's 'type octile'"
        )
    # The first line has lost its indentation, and the second may begin with an open border.
    indent = lines[2].removesuffix(lines[2].lstrip()) if len(lines) > 2 else ""
    for index, line in enumerate(lines[1:], 1):
        if line and not line.startswith(indent):
            raise _error(name, first + index, f"not indented as line {first + 2} is")
        lines[index] = line[len(indent) :]
    parse = _parse_blocks if body.startswith("type") else _parse_thin_walls
    return parse(lines, name, first, len(indent))


def _parse_thin_walls(lines: list[str], name: str, first: int, indent: int) -> Layout:
    """2H+1 lines of 4W+1 characters. The border is closed whatever is drawn there."""
    length = len(lines[0])
    if length > 4 * MAX_SIDE + 1:
        raise _error(name, first, f"too wide: a maze has at most {MAX_SIDE} cells a side")
    for index, line in enumerate(lines):
        # A row whose right border is open may have been trimmed.
        padded = line.ljust(length) if index % 2 else line
        if len(padded) != length:
            raise _error(name, first + index, f"ragged: {len(line)} characters, where line {first} has {length}")
        match = (_CELL_LINE if index % 2 else _POST_LINE).match(padded)
        if (end := match.end() if match else 0) < length:
            expected = "'|' or a space between cells, which hold ' S ', ' G ' or spaces"
            if index % 2 == 0:
                expected = "'---' or three spaces between posts 'o' or '+'"
            found = f"{padded[end : end + 4]!r} at column {indent + end + 1}"
            raise _error(name, first + index, f"{found}: expected {expected}")
    if len(lines) < 3 or len(lines) % 2 == 0:
        raise _error(name, first + len(lines) - 1, "the maze is cut short: it must end with a line of posts")
    grid = _characters([line.ljust(length) for line in lines])
    centres = grid[1::2, 2::4]
    return Layout(
        blocked=np.zeros(centres.shape, bool),
        walls=np.concatenate((grid[1::2, 4:-1:4].ravel(), grid[2:-1:2, 2::4].ravel())) != b" ",
        starts=tuple(np.flatnonzero(centres == b"S").tolist()),
        goals=tuple(np.flatnonzero(centres == b"G").tolist()),
        source=(name, range(first + 1, first + len(lines), 2)),
    )


def _parse_blocks(lines: list[str], name: str, first: int, indent: int) -> Layout:
    """Four header lines, then a character a cell. Here S and G are kinds of ground, and no marks."""
    header = {
        "type octile": r"type\s+(\w+)",
        "height H": r"height\s+([0-9]{1,18})",
        "width W": r"width\s+([0-9]{1,18})",
        "map": "(map)",
    }
    values = []
    for index, (form, pattern) in enumerate(header.items()):
        if index >= len(lines) or not (match := re.fullmatch(pattern, lines[index])):
            raise _error(name, first + index, f"expected the MovingAI header line {form!r}")
        values.append(match[1])
    height, width = int(values[1]), int(values[2])
    for index, side in ((1, height), (2, width)):
        if not 1 <= side <= MAX_SIDE:
            raise _error(name, first + index, f"a maze has from 1 to at most {MAX_SIDE} cells a side, not {side}")
    rows, first = lines[4:], first + 4
    for index, row in enumerate(rows):
        if len(row) != width:
            raise _error(name, first + index, f"ragged: {len(row)} characters, where the header gives width {width}")
        if odd := re.search("[^.GS@OTW]", row):
            found = f"{odd[0]!r} at column {indent + odd.end()}"
            raise _error(name, first + index, f"{found}: expected one of . G S @ O T W")
    if len(rows) != height:
        raise _error(name, first + min(len(rows), height), f"{len(rows)} rows, where the header gives height {height}")
    return open_layout(np.isin(_characters(rows), list(map(str.encode, "@OTW"))), (name, range(first, first + height)))


def _characters(lines: list[str]) -> np.ndarray:
    return np.frombuffer("".join(lines).encode(), "S1").reshape(len(lines), -1)


def _error(name: str, line: int, cause: str) -> ValueError:
    return ValueError(f"{name}, line {line}: {cause}")
