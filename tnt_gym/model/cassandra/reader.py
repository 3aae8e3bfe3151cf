"""From a file to the arguments of `POMDP`."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.sparse import csr_array

from tnt_gym.model.cassandra.limits import MAX_CHARACTERS
from tnt_gym.model.cassandra.parsing import Description
from tnt_gym.model.cassandra.syntax import FormatError, plain
from tnt_gym.model.cassandra.tables import rows_of, tables_of
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical


def read(path: str | PathLike[str]) -> dict[str, Any]:
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{path} is longer than the limit of {MAX_CHARACTERS:,} characters")
    text = plain(text)
    try:
        description = Description(text)
        tables = tables_of(description)
    except FormatError as error:
        line = text.count("\n", 0, error.offset) + 1
        raise ValueError(f"{path}, line {line}: {error}") from None
    n_actions, n, n_symbols = description.tables["O"].shape
    outcomes, matrices, names = [], [], description.names
    for first in range(0, n_actions * n, n):
        moves, seen = tables.transitions[first : first + n], tables.emissions[first : first + n]
        states, rewards = rows_of(moves), tables.rewards[tables.transitions.indptr[first] :][: moves.nnz]
        outcomes.append(Outcomes(states, moves.indices, rewards, tables.resets[first + states], moves.data))
        seen.resize((n, n_symbols + 1))
        matrices.append(seen)
    matrices.append(csr_array((np.ones(n), np.full(n, n_symbols), np.arange(n + 1))))
    if "observations" in names:
        extra = "start"
        while extra in names["observations"]:
            extra += "_"
        names["observations"].append(extra)
    return {
        "observation_space": spaces.Discrete(n_symbols + 1),
        "action_space": spaces.Discrete(n_actions),
        "outcomes": outcomes,
        "start": tables.start,
        "emissions": {"categorical": Categorical(matrices)},
        "discount": description.discount,
        "exact_outcomes": tables.exact,
        "names": names,
    }
