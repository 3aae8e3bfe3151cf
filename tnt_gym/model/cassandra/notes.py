"""The comment in which a written file keeps what the format cannot say. It holds a checksum and a JSON object."""

import json
import re
import zlib
from typing import Any

from tnt_gym.model.cassandra.syntax import plain

_NOTE = re.compile(r"# tnt-gym note ([0-9a-f]{8}) (.*)")


def comment_for(note: dict[str, Any], statements: str) -> str:
    content = json.dumps(note)
    return f"# tnt-gym note {_checksum(content, statements)} {content}\n"


def note_in(text: str) -> dict[str, Any]:
    """Return a file's note, which is empty if it has none. Raise `ValueError` if it describes other statements."""
    if not (found := _NOTE.search(text)):
        return {}
    if found[1] != _checksum(found[2], text):
        raise ValueError("the file has changed since this note was written. Delete the note to read it as it stands")
    return dict(json.loads(found[2]))


def line_of_note(text: str) -> int:
    found = _NOTE.search(text)
    return text.count("\n", 0, found.start() if found else 0) + 1


def _checksum(content: str, text: str) -> str:
    """Comments, spacing and the discount, which comes before `values`, may change."""
    words = (content + plain(text).partition("values")[2]).encode().translate(None, b" \t\n")
    return f"{zlib.crc32(words):08x}"
