"""Names as the format allows them."""

import re
from collections.abc import Sequence

from tnt_gym.model.cassandra.syntax import AXES, PREAMBLE

_RESERVED = {*AXES, *PREAMBLE, "include", "exclude", "reward", "cost", "uniform", "identity", "reset"}


def identifiers(names: Sequence[str], prefix: str) -> list[str]:
    """Return distinct words that any reader takes as names. A name that is such a word already stays as it is."""
    words = [re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names]
    words = [word if word[:1].isalpha() and word not in _RESERVED else prefix + word for word in words]
    owners = {name: index for index, name in reversed(list(enumerate(names)))}
    for index, word in enumerate(words):
        while owners.setdefault(word, index) != index:
            word += f"-{index}"
        words[index] = word
    return words


def with_extra_symbol(names: Sequence[str]) -> list[str]:
    """Add a name for the symbol that begins an episode."""
    extra, taken = "start", set(names)
    while extra in taken:
        extra += "_"
    return [*names, extra]
