"""How a text file lays its table out, as its first lines show: the separator, the header, and where the data begin."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tnt_gym.model.logs.numerals import is_number, is_word

SEPARATORS = "\t;|, "
"""Where two fit the lines as well, the earlier is taken: commas may be decimal marks, and spaces padding."""
_ONE_COLUMN = "\x1f"  # a separator that no line holds
_DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+)?(e[+-]?\d+)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    """The last that it covers, counted from 1."""
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    skipped: int
    """The lines above the data."""
    names: list[str]
    """Of the columns that count. With no header, their positions."""
    first: int
    """The cells before those columns: 1 if the rows are labelled, as R and pandas label them."""
    width: int
    """The cells of a row, to the last of those columns."""
    sample: list[list[str]]
    """The cells of each column in the first lines."""


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the rows that pandas' parser finds, which skips blank lines."""
    blank = " \t\n".replace(separator, "")
    kept = (line.strip() if separator == " " else line if line.strip(blank) else "" for line in lines)
    for cells in (reader := csv.reader(kept, delimiter=separator, skipinitialspace=True)):
        if cells:
            yield Row(reader.line_num, [cell.strip() for cell in cells])


def find_layout(lines: Sequence[str], wanted: Iterable[str]) -> Layout:
    """Return the layout of a file that begins with these lines. The `wanted` names help to find its header."""
    separator = _separator(lines)
    rows = [row for row in split_rows(lines, separator) if any(row.cells)]
    if not rows:
        raise ValueError("it is empty")
    header, first_row = _header(rows, {folded(name) for name in wanted})
    body = [row.cells for row in rows[first_row:]]
    if not body:
        raise ValueError("it has no rows below its header")
    if header is None:
        width = max(Counter(map(len, body)).most_common(1)[0][0], _filled(body[0]))
        names, first = [str(position) for position in range(width)], 0
    else:
        names = [header.cells[0].removeprefix("#").strip(), *header.cells[1:]]
        if separator == " " and not names[0]:  # NumPy's "# x y"
            names = names[1:]
        if names[0] and _has_labels(body, _filled(names), padded=not names[-1]):
            names = ["", *names]
        width, first = len(names), int(len(names) > 1 and not names[0])
        names = [name or str(position) for position, name in enumerate(names[first:])]
    skipped = header.line if header else rows[first_row].line - 1 if first_row else 0
    sample = [[cells[place] for cells in body if place < len(cells)] for place in range(first, width)]
    return Layout(separator, skipped, names, first, width, sample)


def folded(name: str) -> str:
    """Return a name as it is compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _has_labels(body: list[list[str]], n_names: int, padded: bool) -> bool:
    """Tell whether each row begins with a label that the header has no cell for, as R writes them."""
    labels = [cells[0] for cells in body]
    if min(map(len, body)) <= n_names or max(map(_filled, body)) != n_names + 1:
        return False
    if padded:  # the header's last cell is empty, and so may be a column's name
        return labels == [str(n + 1) for n in range(len(body))]
    return len(set(labels)) == len(labels) and all(label.isdecimal() or is_word(label) for label in labels)


def _separator(lines: Sequence[str]) -> str:
    """Take the one that cuts the most lines into the same number of cells."""
    best, most = _ONE_COLUMN, 0
    for separator in SEPARATORS:
        if separator == " " and most:
            break
        try:
            rows = [row.cells for row in split_rows(lines, separator)]
        except csv.Error:  # a quote that is never closed, under this separator
            continue
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if 2 * widths.total() > len(rows) and (separator != " " or _mostly_numbers(rows)):
            width, count = widths.most_common(1)[0]
            count += len(rows[0]) == width - 1 > 1  # R's header
            best, most = (separator, count) if count > most else (best, most)
    return _ONE_COLUMN if best == "," and _has_decimal_commas(lines) else best


def _mostly_numbers(rows: list[list[str]]) -> bool:
    cells = [cell for cells in rows[-50:] for cell in cells]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _has_decimal_commas(lines: Sequence[str]) -> bool:
    """Tell one column of numbers such as 3,16 from two: some line has no comma, and they are no numbered rows."""
    filled = [line.strip() for line in lines if line.strip()]
    body = filled[next((n for n, line in enumerate(filled) if _DECIMAL_COMMA.fullmatch(line)), len(filled)) :]
    above = filled[: len(filled) - len(body)][-1:]
    if not body or any("," in line and not _DECIMAL_COMMA.fullmatch(line) for line in above + body):
        return False
    numbered = [line.partition(",")[0] for line in body] == [str(n + 1) for n in range(len(body))]
    return not numbered and any("," not in line for line in above + body)


def _header(rows: list[Row], wanted: set[str]) -> tuple[Row | None, int]:
    """Return the header, if there is one, and the place of the first row of data."""
    named = {name for name in wanted if not name.isdecimal()}
    found = [len(named & {folded(cell.removeprefix("#")) for cell in row.cells}) for row in rows[:100]]
    if max(found):
        place = found.index(max(found))
        return rows[place], place + 1
    first = _first_data(rows)
    if _counts_columns(rows[first:]):
        first += 1
    if not 0 < first < len(rows):
        return rows[first - 1] if first else None, first
    above, below = rows[first - 1].cells, rows[first].cells
    if len(below) == 1 and first > 1 and rows[first - 2].line + 1 == rows[first - 1].line:
        raise ValueError(
            f"line {rows[first - 1].line}, {above[0]!r}, may be its header or a stray word: name the column"
        )
    labelled = _has_labels([row.cells for row in rows[first:]], _filled(above), padded=not above[-1])
    is_title = _filled(above) < _filled(below) and not labelled and sum(map(bool, above)) == 1
    return None if is_title else rows[first - 1], first


def _first_data(rows: list[Row]) -> int:
    """Return the place of the first row that has numbers where the later rows do."""
    later = [row.cells for row in rows[len(rows) // 2 :]]
    width = Counter(map(len, later)).most_common(1)[0][0]
    columns = [[cells[place] for cells in later if place < len(cells)] for place in range(width)]
    numeric = [n for n, cells in enumerate(columns) if sum(map(is_number, cells)) > sum(map(is_word, cells))]
    if not numeric:  # a header's words are not seen again
        first = next((n for n, row in enumerate(rows) if len(row.cells) == width and all(row.cells[1:])), 0)
        seen = {pair for row in rows[first + 1 :] for pair in enumerate(row.cells)}
        return first + seen.isdisjoint(enumerate(rows[first].cells))

    def count(test: Callable[[str], bool], row: Row) -> int:
        return sum(test(row.cells[n]) for n in numeric if n < len(row.cells))

    first = next((n for n, row in enumerate(rows) if count(is_number, row) and not count(is_word, row)), len(rows))
    while first and len((row := rows[first - 1]).cells) == width and (count(is_number, row) or not count(is_word, row)):
        first -= 1  # data with a stray word or with no readings, which is no header
    return first


def _counts_columns(rows: list[Row]) -> bool:
    """Tell whether the first row is pandas' header 0, 1, 2, and no data."""
    cells = rows[0].cells if len(rows) > 1 else ["x"]
    names = cells[not cells[0] :]
    fractions = (
        all(not cell.isdecimal() for row in rows[1:] for cell in row.cells[n : n + 1]) for n in range(len(cells))
    )
    return names == [str(n) for n in range(len(names))] and (not cells[0] or any(fractions))


def _filled(cells: list[str]) -> int:
    """Return the length of a row, without the empty cells at its end."""
    return max((n + 1 for n, cell in enumerate(cells) if cell), default=0)
