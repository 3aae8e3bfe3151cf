"""From a file to the arguments of `POMDP`."""

from itertools import islice, pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from tnt_gym.model.cassandra.limits import MAX_CHARACTERS
from tnt_gym.model.cassandra.names import with_extra_symbol
from tnt_gym.model.cassandra.notes import line_of_note, note_in
from tnt_gym.model.cassandra.parsing import Description
from tnt_gym.model.cassandra.process import Process, process_of
from tnt_gym.model.cassandra.syntax import FormatError, plain
from tnt_gym.model.cassandra.tables import tables_of
from tnt_gym.model.emissions import Categorical

_CHUNK = 2**16  # `read` allocates all that it is asked for


def read(path: str | PathLike[str]) -> dict[str, Any]:
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        text = "".join(islice(iter(lambda: file.read(_CHUNK), ""), MAX_CHARACTERS // _CHUNK + 1))
    return parse(text, str(path))


def parse(text: str, source: str) -> dict[str, Any]:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{source} is longer than the limit of {MAX_CHARACTERS:,} characters")
    statements = plain(text)
    try:
        description = Description(statements)
        tables = tables_of(description)
    except FormatError as error:
        line = statements.count("\n", 0, error.offset) + 1
        raise ValueError(f"{source}, line {line}: {error}") from None
    names, discount = description.names, description.discount
    del description, statements  # the rules of a large file take as much room as its model
    try:
        note = note_in(text)
    except ValueError as error:
        raise ValueError(f"{source}, line {line_of_note(text)}: {error}") from None
    process = process_of(tables, note)
    if "states" in names:
        names["states"] = names["states"][: len(process.start)]
    if "observations" in names and process.first.shape[1] > tables.emissions.shape[1]:
        names["observations"] = with_extra_symbol(names["observations"])
    return {**_arguments(process), "discount": discount, "names": names | note.get("names", {})}


def _arguments(process: Process) -> dict[str, Any]:
    n, joined = len(process.start), process.outcomes
    firsts = np.arange(0, process.emissions.shape[0] + 1, n)
    joined, bounds = joined._replace(states=joined.states % n), np.searchsorted(joined.states, firsts)
    matrices = [process.emissions[low:high] for low, high in pairwise(firsts)]
    return {
        "observation_space": spaces.Discrete(process.first.shape[1]),
        "action_space": spaces.Discrete(len(matrices)),
        "outcomes": [joined.select(slice(low, high)) for low, high in pairwise(bounds)],
        "start": process.start,
        "emissions": {"categorical": Categorical([*matrices, process.first])},
        "exact_outcomes": process.exact,
    }
