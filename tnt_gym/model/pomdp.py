"""The model that learners produce, and that filters, planners, plots and envs consume."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space
from scipy.sparse import csr_array

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.checks import real_number, whole_number
from tnt_gym.model.base import StateModel
from tnt_gym.model.cassandra import reader, writer
from tnt_gym.model.cassandra.flattening import flattened
from tnt_gym.model.dynamics import Dynamics, Outcomes, roll_out
from tnt_gym.model.emissions import BLOCKS, Block, Gaussian, NoisySymbols
from tnt_gym.model.predictor import Predictor
from tnt_gym.model.probabilities import ROUNDING, check_sums, frozen
from tnt_gym.model.recording import Walk
from tnt_gym.model.steps import MAX_REWARD, START, Steps
from tnt_gym.storage.archive import part_of, take

if TYPE_CHECKING:
    from os import PathLike

    from tnt_gym.inference.exact import ExactFilter


class POMDP(StateModel):
    """A frozen, partially observable Markov decision process. Each step has the probability

        P(s′, reward, ending | s, action) · P(observation | s′, action)

    Arrays are indexed by state, and cannot be changed. `filter`, `smooth` and `beliefs` speak of `ids`.

    Args:
        outcomes: The first factor, for each action's code.
        start: P(state) at the start of an episode.
        emissions: The second factor, as blocks of `tnt_gym.model.emissions` by name: a "gaussian" for the numbers of an
            observation, and "symbols" or a "categorical" for its symbols.
        discount: From 0 to 1, if the model has one.
        leap: The chance of a jump to any state, in place of an outcome.
        ids: The node id of each state. By default its index.
        terminal: Flags the states that are entered only as an episode ends. The filter never leaves one.
        exact_outcomes: Whether a recorded reward and ending rule all other outcomes out. They do not if an
            outcome holds only a mean reward.
        reward_bounds: If outcomes are not exact, increasing bounds between classes of rewards make them evidence
            anyway. An outcome that differs from the recorded one in its class or its ending is all but ruled out.
        names: Distinct strings for any of "states", "actions" (by code) and "observations" (if they are all symbols).
        predictor: In a continuum, what gives the numbers their likelihood in `score`, from the recent past.
        quantiser: If states also stand for what the predictor infers: the distribution, in each, of its forecast and
            of that forecast's change over two steps. The filter then weighs those in place of the numbers.

    Attributes:
        blocks: The same as `emissions`, in subclasses too.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any] | None,
        *,
        outcomes: Sequence[Outcomes],
        start: Any,
        emissions: Mapping[str, Block],
        discount: float | None = None,
        leap: float = 0.0,
        ids: Any = None,
        terminal: Any = None,
        exact_outcomes: bool = True,
        reward_bounds: Any = None,
        names: Mapping[str, Sequence[str]] | None = None,
        predictor: Predictor | None = None,
        quantiser: Gaussian | None = None,
    ) -> None:
        if isinstance(block := emissions.get("symbols"), NoisySymbols):
            self._max_factors = max(self._max_factors, len(block.sizes))
        super().__init__(observation_space, action_space)
        self.start: FloatArray = frozen("start", start, np.float64, (None,), 0, 1 + ROUNDING)
        if not abs(self.start.sum() - 1.0) <= ROUNDING:
            raise ValueError(f"start must sum to 1, not {self.start.sum():.8g}")
        self.n_states = n = len(self.start)
        self.ids: IntArray = frozen("ids", np.arange(n) if ids is None else ids, np.int64, (n,), 0, 2**31 - 2)
        self.terminal = frozen("terminal", np.zeros(n, bool) if terminal is None else terminal, bool, (n,))
        self.discount = None if discount is None else real_number("discount", discount, 0, 1)
        self.leap, self.exact_outcomes = real_number("leap", leap, 0, 1 - ROUNDING), bool(exact_outcomes)
        self.reward_bounds: FloatArray | None = None
        if reward_bounds is not None:
            self.reward_bounds = frozen("reward_bounds", reward_bounds, np.float64, (None,))
            if self.exact_outcomes or (np.diff(self.reward_bounds) <= 0).any():
                raise ValueError("reward_bounds must increase, and are only for outcomes that are not exact")
        if len(outcomes) != self.actions.n:
            raise ValueError(f"there are {self.actions.n} actions, and outcomes for {len(outcomes)}")
        self._outcomes = tuple(_checked(Outcomes(*each), n, code) for code, each in enumerate(outcomes))
        self._blocks = self._checked_blocks(emissions)
        self._names = self._checked_names({} if names is None else names)
        self.predictor, self.quantiser = predictor, quantiser
        if predictor and (predictor.n_numbers, predictor.n_actions) != (self.observations.n_numbers, self.actions.n):
            raise ValueError("the predictor was made for other spaces")
        if quantiser and not (predictor and quantiser.means.shape == (n, 2 * predictor.n_numbers)):
            raise ValueError(
                "a quantiser needs a predictor, and for each state twice as many means as there are numbers"
            )
        self._frozen = True

    @staticmethod
    def read(path: str | PathLike[str]) -> POMDP:
        """Read a file in Cassandra's `.pomdp` format, or raise `ValueError` with the line and the cause.

        A transition row given as `reset` ends the episode. The format has no first observation, so the model shows one
        extra symbol, the last, at a reset. A reward that depends on the observation becomes its mean.
        """
        return POMDP(**reader.read(path))

    def write(self, path: str | PathLike[str]) -> None:
        """Write a model whose observations are all symbols in Cassandra's format, atomically.

        `read` gives the same process back. Where the format cannot say something, the file has extra states for other
        programs: absorbing ones for endings, and one opening step if the first observation tells start states apart.
        """
        process = flattened(
            self.start, self._outcomes, self.leap, self._blocks, self.observations.n_combinations, self.exact_outcomes
        )
        writer.write(path, process, self.discount, self._names)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_frozen" in vars(self):
            raise AttributeError(f"a POMDP is frozen, so {name} cannot be set")
        vars(self)[name] = value

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_inference", "dynamics")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """NumPy makes a copied array writeable."""
        vars(self).update(state)
        for part in (state.values(), *self._outcomes, *(vars(block).values() for block in self._blocks.values())):
            for array in part:
                if isinstance(array, np.ndarray):
                    array.flags.writeable = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_states} states and {self.actions.n} actions>"

    @property
    def blocks(self) -> Mapping[str, Any]:
        return MappingProxyType(self._blocks)

    @property
    def names(self) -> Mapping[str, tuple[str, ...]]:
        """The names of the "states", "actions" and "observations", for those that have any."""
        return MappingProxyType(self._names)

    @property
    def emissions(self) -> Any:
        """P(observation | state, action), as blocks by name."""
        return self.blocks

    def outcomes(self, action: Any = None) -> Outcomes:
        """Return the joint distribution of the next state, the reward and the ending."""
        return self._outcomes[self._code(action)]

    def outcomes_by_code(self, action: int) -> Outcomes:
        """Return `outcomes` for the action with this code in `self.actions`."""
        return self._outcomes[whole_number("an action's code", action, 0, self.actions.n - 1)]

    def transitions_by_code(self, action: int) -> csr_array:
        return self.outcomes_by_code(action).matrix(self.n_states)

    @cached_property
    def rewards(self) -> FloatArray:
        """The mean reward (actions, states)."""
        return self._means("rewards")

    @cached_property
    def endings(self) -> FloatArray:
        """The chance that the episode terminates (actions, states)."""
        return self._means("terminated")

    @cached_property
    def dynamics(self) -> Dynamics:
        """The outcomes as compiled code draws them."""
        return Dynamics.of(self._outcomes, self.start, self.leap)

    def sample_rows(self, states: IntArray, actions: IntArray, rng: np.random.Generator) -> FloatArray:
        """Draw an encoded observation for each state, given the code of the action that led to it, or `START`."""
        columns = [self._blocks[name].sample(states, actions, rng) for name in BLOCKS if name in self._blocks]
        if "categorical" in self._blocks:  # a row spells a symbol of a large alphabet in digits
            columns = list(np.unravel_index(columns[0], self.observations.symbol_sizes.tolist()))
        return np.column_stack(columns).astype(np.float64, copy=False)

    def walk(self, steps: int, seed: int | None = None) -> Walk:
        """Draw `steps` observations under random actions. The walk's `states` are indices, not ids."""
        steps, rng = whole_number("steps", steps, 1), np.random.default_rng(seed)
        codes = rng.integers(self.actions.n, size=steps)
        states, starts = np.empty(steps, np.int64), np.empty(steps, bool)
        roll_out(self.dynamics, codes, rng.random(steps), states, starts)
        rows = self.sample_rows(states, np.where(starts, START, np.roll(codes, 1)), rng)
        return Walk(self.observations.values_of(rows), self.actions.decode_many(codes), starts, states)

    @cached_property
    def _inference(self) -> ExactFilter:
        from tnt_gym.inference.exact import ExactFilter  # the one import that points down the layers

        return ExactFilter(self)

    def _filter(self, steps: Steps) -> IntArray:
        passes, steps = self._inference.prepare(steps)
        return passes.filter(steps)

    def _smooth(self, steps: Steps) -> IntArray:
        return self._hindsight(steps)[0]

    def _hindsight(self, steps: Steps) -> tuple[IntArray, FloatArray]:
        passes, steps = self._inference.prepare(steps)
        return passes.smooth(steps)

    def _beliefs(self, steps: Steps, hindsight: bool) -> csr_array:
        passes, steps = self._inference.prepare(steps)
        return passes.beliefs(steps, int(self.ids.max()) + 1, hindsight)

    def _surprises(self, steps: Steps) -> FloatArray:
        return self._inference.surprises(steps)

    def _means(self, field: str) -> FloatArray:
        means = [np.bincount(o.states, o.probabilities * getattr(o, field), self.n_states) for o in self._outcomes]
        return frozen(field, means, np.float64, (None, None))

    def _checked_blocks(self, emissions: Mapping[str, Block]) -> dict[str, Any]:
        for name, block in emissions.items():
            if not isinstance(block, BLOCKS.get(name, ())):
                kinds = ", ".join(f"{known!r}: {kind.__name__}" for known, kind in BLOCKS.items())
                raise ValueError(f"emissions may hold {{{kinds}}}, not {name!r}: {type(block).__name__}")
            block.check(self.n_states, self.actions.n, self.observations)
        found = "gaussian" in emissions, len(emissions.keys() - {"gaussian"})
        if found != (self.observations.n_numbers > 0, min(len(self.observations.symbol_sizes), 1)):
            raise ValueError(
                f"emissions needs one block for the numbers of {self.observation_space}, one for its symbols"
            )
        return dict(emissions)

    def _checked_names(self, names: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
        counts = {"states": self.n_states, "actions": self.actions.n}
        if "gaussian" not in self._blocks:
            counts["observations"] = self.observations.n_combinations
        if not isinstance(names, Mapping) or not names.keys() <= counts.keys():
            raise ValueError(f"names must be a mapping whose keys are among {list(counts)}")
        for kind, given in names.items():
            strings = isinstance(given, Collection) and all(isinstance(name, str) for name in given)
            if isinstance(given, str) or not strings or not len(given) == len(set(given)) == counts[kind]:
                raise ValueError(f"the names of the {kind} must be {counts[kind]} distinct strings")
        return {kind: tuple(map(str, given)) for kind, given in names.items()}

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        columns = zip(Outcomes._fields, zip(*self._outcomes, strict=True), strict=True)
        arrays = {
            **{name: getattr(self, name) for name in ("start", "ids", "terminal")},
            "outcomes/counts": np.array([len(each.states) for each in self._outcomes], np.int64),
            **{f"outcomes/{name}": np.concatenate(column) for name, column in columns},
            **{f"{name}/{key}": value for name, block in self._blocks.items() for key, value in block.arrays().items()},
        }
        for name, part in (("predictor", self.predictor), ("quantiser", self.quantiser)):
            arrays |= {f"{name}/{key}": value for key, value in (part.arrays() if part else {}).items()}
        if self.reward_bounds is not None:
            arrays["reward_bounds"] = self.reward_bounds
        names = {kind: list(each) for kind, each in self._names.items()}
        return {**{name: getattr(self, name) for name in _SETTINGS}, "names": names}, arrays

    @classmethod
    def _restore(
        cls, observation_space: Space[Any], action_space: Space[Any], settings: dict[str, Any], arrays: dict[str, Any]
    ) -> POMDP:
        bounds = np.cumsum(take(arrays, "outcomes/counts", np.int64, (None,), 0, 2**31))[:-1]
        columns = (np.split(arrays[f"outcomes/{name}"], bounds) for name in Outcomes._fields)
        return POMDP(
            observation_space,
            action_space,
            outcomes=[Outcomes(*each) for each in zip(*columns, strict=True)],
            emissions={
                name: kind.from_arrays(part) for name, kind in BLOCKS.items() if (part := part_of(arrays, name))
            },
            **{name: arrays[name] for name in ("start", "ids", "terminal")},
            reward_bounds=arrays.get("reward_bounds"),
            predictor=Predictor.from_arrays(part) if (part := part_of(arrays, "predictor")) else None,
            quantiser=Gaussian.from_arrays(part) if (part := part_of(arrays, "quantiser")) else None,
            **{name: settings[name] for name in (*_SETTINGS, "names") if name in settings},
        )


_SETTINGS = ("discount", "leap", "exact_outcomes")


def _checked(given: Outcomes, n_states: int, code: int) -> Outcomes:
    """Return the outcomes of one action, sorted by state and without the impossible ones."""
    shape, name = np.shape(given.states)[:1], f"the outcomes of action {code}"
    kinds = (
        (np.int64, 0, n_states - 1),
        (np.int64, 0, n_states - 1),
        (np.float64, -MAX_REWARD * 1.001, MAX_REWARD * 1.001),
        (np.bool_, 0, 1),
        (np.float64, 0, 1 + ROUNDING),
    )
    each = Outcomes._make(
        frozen(f"{field} in {name}", column, dtype, shape or (None,), low, high)
        for field, column, (dtype, low, high) in zip(Outcomes._fields, given, kinds, strict=True)
    )
    check_sums(name, np.bincount(each.states, each.probabilities, n_states))
    if each.probabilities.all() and (each.states[1:] >= each.states[:-1]).all():
        return each
    order = np.argsort(each.states, kind="stable")
    return _checked(each.select(order[each.probabilities[order] > 0]), n_states, code)
