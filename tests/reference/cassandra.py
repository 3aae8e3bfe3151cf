"""Dense, slow counterparts of `.pomdp` files and of the models in them."""

import itertools
from collections import defaultdict

import numpy as np


def random_file(rng):
    """Return a file that uses statements of every form, and its tables, made by assigning to dense arrays in turn."""
    counts = dict(zip(("states", "actions", "observations"), rng.integers(1, 5, 3).tolist(), strict=True))
    n, k, z = counts.values()
    pool = ["T", "O", "start", "values", "reset", "a-b", "x_1", "2nd", "é"]
    names = {kind: list(rng.permutation(pool)[:count]) for kind, count in counts.items() if rng.random() < 0.6}
    start, sign = distribution(rng, n), rng.choice([1, -1])
    preamble = [[kind, ":", *names.get(kind, [count])] for kind, count in counts.items()]
    preamble += [["values", ":", "reward" if sign > 0 else "cost"], ["discount", ":", 0.9], ["start", ":", *start]]
    words = [word for index in rng.permutation(6) for word in preamble[index]]
    tables = {"T": np.zeros((k, n, n)), "O": np.zeros((k, n, z)), "R": np.zeros((k, n, n, z))}
    kinds = {
        "T": "actions states states",
        "O": "actions states observations",
        "R": "actions states states observations",
    }
    resets = np.zeros((k, n), bool)

    def state(keyword, cell, body, values):
        words.append(keyword)
        for index, kind in zip(cell, kinds[keyword].split(), strict=False):
            named = index is not None and kind in names and rng.random() < 0.7
            words.extend([":", "*" if index is None else names[kind][index] if named else index])
        words.extend(body)
        at = tuple(slice(None) if index is None else index for index in cell)
        tables[keyword][at] = values
        if keyword == "T" and (len(cell) < 3 or cell[2] is None):
            resets[at[:2]] = body == ["reset"]

    for keyword in rng.choice(list("TOR"), 14):
        shape = tables[keyword].shape
        cell = [None if rng.random() < 0.4 else rng.integers(size) for size in shape[: len(shape) - rng.integers(3)]]
        rest, form = shape[len(cell) :], rng.integers(5)
        if keyword != "R" and rest and form == 0:
            state(keyword, cell, ["uniform"], 1 / shape[-1])
        elif keyword == "T" and len(rest) == 2 and form < 3:
            state(keyword, cell, ["identity"], np.eye(n))
        elif keyword == "T" and len(rest) == 1 and form < 3:
            state(keyword, cell, ["reset"], start)
        else:
            values = rng.choice([-2.5, 0, 0, 1, 30] if keyword == "R" else [0, 0, 0.125, 0.25], rest)
            state(keyword, cell, list(np.ravel(values)), values)
    for keyword in "TO":  # mend each row with as few entries as it takes
        for action, source in np.ndindex(k, n):
            row = tables[keyword][action, source]
            for column in rng.permutation(len(row)):
                if abs(row.sum() - 1) > 1e-12:
                    value = np.clip(row[column] + 1 - row.sum(), 0, 1)
                    state(keyword, [action, source, column], [value], value)
    gaps = [" ", " ", "\n", "\t", " # T: 0 reset\n"]
    text = "".join(
        str(word) + rng.choice(gaps + [""] * 5 * (":" in (word, following)))
        for word, following in itertools.pairwise([*map(str, words), ""])
    )
    return text, start, tables["T"], tables["O"], sign * tables["R"], resets


def distribution(rng, n):
    weights = rng.random(n) * (rng.random(n) < 0.6)
    weights[rng.integers(n)] += 0.1
    return weights / weights.sum()


def joint(pomdp):
    """Return the probability of each (action, state, next state, reward, ending), leaps included."""
    chances, n = defaultdict(float), pomdp.n_states
    for code in range(pomdp.actions.n):
        for *case, chance in zip(*(column.tolist() for column in pomdp.outcomes_by_code(code)), strict=True):
            chances[code, *case] += (1 - pomdp.leap) * chance
        for source, target in np.ndindex(n, n) if pomdp.leap else ():
            chances[code, source, target, 0.0, False] += pomdp.leap / n
    return dict(chances)


def emissions(pomdp, code):
    """Return P(observation | state) after an action, or for -1 at a start."""
    if "categorical" in pomdp.blocks:
        return pomdp.blocks["categorical"].after(code).toarray()
    block = pomdp.blocks["symbols"]
    table = np.ones((pomdp.n_states, np.prod(block.sizes)))
    for state, own in enumerate(block.symbols):
        for column, shown in enumerate(np.ndindex(*block.sizes)):
            for mine, symbol, size, error in zip(own, shown, block.sizes, block.errors, strict=True):
                table[state, column] *= 1 - error if mine == symbol else error / (size - 1)
    return table


def best_return(pomdp, horizon, discount):
    """Return the most that any policy earns in so many steps, by trying every history."""
    cases, seen = joint(pomdp), [emissions(pomdp, code) for code in (*range(pomdp.actions.n), -1)]

    def best(weights, steps):
        if not steps or not weights.any():
            return 0.0
        earned, going = np.zeros(pomdp.actions.n), np.zeros((pomdp.actions.n, pomdp.n_states))
        for (code, source, target, reward, ended), chance in cases.items():
            earned[code] += weights[source] * chance * reward
            going[code, target] += weights[source] * chance * (not ended)
        return max(now + discount * observed(going[code], code, steps - 1) for code, now in enumerate(earned))

    def observed(weights, code, steps):
        return sum(best(weights * likelihoods, steps) for likelihoods in seen[code].T)

    return observed(pomdp.start, -1, horizon)
