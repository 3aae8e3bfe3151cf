"""The text and pictures that commands write. Each file is replaced in one step."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tnt_gym.storage.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table, with no line break after its last row."""
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def save_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8."""
    with atomic_write(path) as file:
        file.write(text.encode())


def save_figure(path: Path, figure: "Figure", dpi: float) -> None:
    """Write `figure` as a PNG."""
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=dpi)
