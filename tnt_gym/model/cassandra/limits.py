"""The largest files that are read, and so the largest that are written."""

from tnt_gym.encoding.actions import MAX_CODES

MAX_CHARACTERS = 2**28
MAX_COUNTS = {"states": 1_000_000, "actions": MAX_CODES, "observations": 100_000}
MAX_ENTRIES = 10_000_000


def check_entries(count: float, what: str) -> None:
    """Raise `ValueError` if a table is too large. Call it before the table is made."""
    if count > MAX_ENTRIES:
        raise ValueError(f"{what} would take {count:,.0f} entries, and the limit is {MAX_ENTRIES:,}")
