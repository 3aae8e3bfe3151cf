"""A room's rows as text: a character for each cell, or cells between spaces, commas, semicolons or tabs."""

import csv
import re
from os import PathLike, fspath

import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.envs.layout import MAX_SIDE
from tnt_gym.envs.maze_files import read_text

MAX_SYMBOLS = MAX_SIDE**2
_TOO_LARGE = f"a room has at most {MAX_SIDE} cells a side"


def read_room(path: str | PathLike[str]) -> IntArray:
    """Return the symbols of a file with a row on each line."""
    lines = read_text(path).split("\n")
    filled = [index for index, line in enumerate(lines) if line.replace('""', "").strip(" \t,;")] or [0]
    return parse_room(lines[filled[0] : filled[-1] + 1], f"{fspath(path)}, line", filled[0] + 1)


def parse_room(lines: list[str], where: str, first: int) -> IntArray:
    """Return the symbols of these rows. Errors give `where` and the row's number, counted from `first`."""
    if len(lines) > MAX_SIDE:
        raise ValueError(f"{where} {first + MAX_SIDE}: {_TOO_LARGE}")
    separator = next((mark for mark in ";,\t" if any(mark in line.strip() for line in lines)), " ")
    rows = []
    for number, line in enumerate(lines, first):
        try:
            rows.append(_split(line, separator))
        except csv.Error as error:
            raise ValueError(f"{where} {number} cannot be split into cells: {error}") from error
        if not rows[-1]:
            raise ValueError(f"{where} {number} is empty")
    margin = min(next(index for index, cell in enumerate(row) if cell) for row in rows)
    rows = [row[margin:] for row in rows]
    if all(len(row) == 1 for row in rows):
        rows = [list(row[0][: MAX_SIDE + 1]) for row in rows]

    cells: set[str] = set()
    for number, row in enumerate(rows, first):
        if len(row) > MAX_SIDE:
            raise ValueError(f"{where} {number}: {_TOO_LARGE}")
        for cell in sorted(set(row) - cells):
            if fault := _fault(cell):
                raise ValueError(f"{where} {number}, cell {row.index(cell) + 1}: {fault}")
        if len(row) != len(rows[0]):
            raise ValueError(f"{where} {number}: ragged: {len(row)} cells, where the first row has {len(rows[0])}")
        cells.update(row)
    words = {cell for cell in cells if len(cell) > 1 and not cell.isdigit()}
    if words and any(cell.isdigit() for cell in cells):
        number, word = next((number, cell) for number, row in enumerate(rows, first) for cell in row if cell in words)
        raise ValueError(
            f"{where} {number}: {word[:40]!r} is a word among numbers. Remove it if it is a heading, or use a number"
        )
    numbers = all(cell.isdigit() for cell in cells)
    symbols = {cell: int(cell) if numbers else index for index, cell in enumerate(sorted(cells))}
    return np.array([[symbols[cell] for cell in row] for row in rows])


def _split(line: str, separator: str) -> list[str]:
    """Return the cells of a line, without quotes and spaces, up to the last that is not empty."""
    line = line.strip() if separator == " " else line
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _fault(cell: str) -> str | None:
    if not cell:
        return "it is empty, and every cell needs a symbol"
    if not (cell.isascii() and cell.isalnum()):
        return f"expected a digit or letter for each cell, or one kind of separator between cells, not {cell[:40]!r}"
    if re.fullmatch(r"0\d+", cell):
        return f"{cell[:40]!r} may be one symbol or several. Drop the leading zero, or separate all the symbols"
    if cell.isdigit() and (len(cell) > len(str(MAX_SYMBOLS)) or int(cell) >= MAX_SYMBOLS):
        return f"a symbol is at most {MAX_SYMBOLS - 1}, not {cell[:40]}"
    return None
