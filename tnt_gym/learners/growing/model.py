"""The default learner."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from gymnasium import Space
from scipy.sparse import csr_array

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.checks import whole_number
from tnt_gym.encoding.observations import MAX_FACTORS
from tnt_gym.guard import held
from tnt_gym.inference.recordings import Passes
from tnt_gym.learners.base import MAX_NODES, Learner
from tnt_gym.learners.growing.groups.merging import group_nodes
from tnt_gym.learners.growing.reporting.assessing import assess
from tnt_gym.learners.growing.reporting.history import steps_between
from tnt_gym.learners.growing.reporting.readings import outlying
from tnt_gym.learners.growing.reporting.report import Report
from tnt_gym.learners.growing.reporting.watch import Watch
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.saving import load_arrays, to_arrays
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.learners.growing.snapshot import Estimate, Experience
from tnt_gym.learners.growing.tracker import GrowingTracker
from tnt_gym.learners.growing.training import Trainer
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions.symbols import shown
from tnt_gym.model.pomdp import POMDP
from tnt_gym.model.steps import Steps


class Labels(NamedTuple):
    """For each step of a recording."""

    nodes: IntArray
    """What `smooth` returns."""
    confidence: FloatArray
    """That node's probability, with hindsight."""
    surprise: FloatArray
    """The negative log-likelihood of the observation, given the steps before it. `score` is minus its mean."""


if TYPE_CHECKING:
    from tnt_gym.model.interpolation import BlendedSteps, Interpolator


class GrowingTNT(Learner):
    """A TNT that finds its own nodes and noise: it grows, merges, splits and forgets as the data require.

    Args:
        action_space: None for a series that has no actions.
        max_nodes: A capacity, never the number of states. Without one the map may grow to 65,536 nodes.
        seed: The same seed and the same steps give the same model.
    """

    _max_factors = SETTINGS.max_factors

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any] | None = None,
        *,
        max_nodes: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(observation_space, action_space)
        codec, seed = self.observations, whole_number("seed", seed, 0, 2**128)
        self.trainer = Trainer(self._guard, self.actions, codec.n_numbers, codec.symbol_sizes, seed)
        self.max_nodes, self._passes = None, Passes(self._sampler.net)
        self._estimated: tuple[int, Estimate] | None = None
        self._snapshot: tuple[int, POMDP] | None = None
        self._watch = Watch()
        if max_nodes is not None:
            self.reserve(max_nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self.observation_space, self.action_space, *self._state()), {"legend": self.legend}

    @property
    def _sampler(self) -> Sampler:
        return self.trainer.sampler

    @held
    def reserve(self, max_nodes: int) -> None:
        max_nodes = whole_number("max_nodes", max_nodes, 1, MAX_NODES)
        if self.max_nodes not in (None, max_nodes):
            raise ValueError(f"max_nodes is {max_nodes}, but this model's is fixed at {self.max_nodes}")
        if max_nodes < self.n_ids:
            raise ValueError(f"max_nodes is {max_nodes}, but this model has already used {self.n_ids} ids")
        self._sampler.set_capacity(max_nodes)
        self.max_nodes = max_nodes

    @property
    def n_ids(self) -> int:
        """The number of rows in `prototypes` and `transitions`: `max_nodes`, or else the ids used so far."""
        return self.max_nodes or self._sampler.ids.n_used or 1

    @property
    @held
    def nodes(self) -> IntArray:
        return np.sort(self._sampler.net.nodes["id"][self._sampler.established])

    @property
    def full(self) -> bool:
        """Whether the map has had to merge distinct nodes lately, to stay within its capacity."""
        return self.trainer.progress.overflow > 0

    @property
    def is_continuous(self) -> bool:
        """Whether the world seems to have no true states, so that the nodes only quantise it."""
        return self._sampler.is_continuous

    @property
    def exogenous(self) -> IntArray:
        """The places, among an observation's numbers, of those that run their own course and so make no states."""
        return np.flatnonzero(self._sampler.exogenous[-self.observations.n_numbers :])

    @property
    def hides_states(self) -> bool:
        """Whether proposals have found that the past tells more about what comes next than the latest observation."""
        return self.trainer.proposals.hidden

    @property
    def steps_learned(self) -> int:
        """The number of steps that the map reflects. The latest few wait for a full block."""
        return self._sampler.replay.labelled

    @held
    def tracker(self, n_streams: int = 1) -> GrowingTracker:
        return GrowingTracker(self, n_streams)

    def study(self) -> None:
        """Learn the steps that wait now, and with some ten times the usual effort while the map is young."""
        self._learn_block(eager=True)

    def label(self, observations: Any, *fields: Any, **outcomes: Any) -> Labels:
        """Return the node, the confidence and the surprise of each step. It takes what `smooth` does."""
        steps = self._read(*_fields(observations, *fields, **outcomes))
        return self.hold(lambda: Labels(*self._hindsight(steps), self._surprises(steps)))

    @held
    def groups(self, k: int) -> IntArray:
        """Return a label from 0 to k − 1 for each id. Nodes that show the same share one before distinct ones do."""
        self._learned()
        k, replay, ids = whole_number("k", k, 1), self._sampler.replay, self._sampler.net.nodes["id"]
        steps, slots = steps_between(replay, 0, replay.labelled)
        own = self._sampler.established[np.argsort(ids[self._sampler.established])]
        nodes, groups = np.searchsorted(ids[own], ids[slots]), np.zeros(self.n_ids, np.int64)
        wild = outlying(self.snapshot(), steps.without(self.exogenous).rows, nodes)
        steps.rows[wild, : self.observations.n_numbers] = np.nan
        rows, prototypes = (np.delete(each, self.exogenous, axis=1) for each in (steps.rows, self._typical_rows(own)))
        n_numbers = self.observations.n_numbers - len(self.exogenous)
        groups[ids[own]] = group_nodes(steps._replace(rows=rows), nodes, prototypes, n_numbers, k)
        return groups

    def report(self, recording: Any = None, *fields: Any, **outcomes: Any) -> Report:
        """Return how good the map is, on steps that it has not learned from. Print the result.

        Given none, or some that it has learned from, it learns a second map from its earlier steps, and scores that on
        the latest fifth. This takes as long as `fit` would. The model does not change.
        """
        return assess(self, None if recording is None else self._read(*_fields(recording, *fields, **outcomes)))

    @held
    def experience(self) -> Experience:
        """Return the counts behind `transitions`. They follow every merge and split."""
        return Experience._make(column.copy() for column in self._estimate().experience)

    @held
    def snapshot(self) -> POMDP:
        self._learned()
        estimate, table, prediction = self._estimate(), self._sampler.net.transitions, self.trainer.prediction
        snapshot = POMDP(
            self.observation_space,
            self.action_space,
            outcomes=[estimate.outcomes(code) for code in range(self.actions.n)],
            start=estimate.start(),
            emissions=estimate.emissions(),
            leap=estimate.leap(),
            ids=estimate.ids,
            terminal=estimate.terminal,
            exact_outcomes=False,
            reward_bounds=table.reward_bounds if table.has_outcomes else None,
            predictor=prediction.predictor if prediction.wins else None,
            quantiser=estimate.quantiser(),
        )
        vars(snapshot)["legend"] = self.legend
        return snapshot

    @held
    def outcomes_by_code(self, action: int, *, tilted: bool = True) -> Outcomes:
        """Return the snapshot's outcomes for the action with this code, with ids in place of its states.

        In a continuum, `tilted=False` skips the correction of each row's mean, which reads the whole replay buffer.
        """
        estimate = self._estimate()
        each = estimate.outcomes(whole_number("an action's code", action, 0, self.actions.n - 1), tilted)
        return each._replace(states=estimate.ids[each.states], next_states=estimate.ids[each.next_states])

    @held
    def interpolation(self) -> "tuple[Interpolator, BlendedSteps] | None":
        """In a continuum of numbers alone, return each point's weights by id, and the buffer's steps in those terms."""
        sampler = self._sampler
        numbers_alone = sampler.net.emissions.gaussian.n_axes and not len(self.observations.symbol_sizes)
        if not (self.is_continuous and numbers_alone and len(sampler.established) > 1):
            return None
        from tnt_gym.learners.growing.continuum import interpolation  # SciPy's spatial package is slow to import

        return interpolation(sampler, self.n_ids)

    @held
    def transitions_by_code(self, action: int) -> csr_array:
        """Return the snapshot's transitions, with rows and columns by id."""
        return self.outcomes_by_code(action).matrix(self.n_ids)

    def _learn_block(self, eager: bool = False) -> None:
        """Learn the steps that trackers have left waiting."""
        self.trainer.learn_block(eager)
        if self.steps_learned >= self._watch.due:
            self.hold(lambda: self._watch.advance(self))

    def _relearned(self, steps: Steps) -> Self:
        """Return a new map like this one, which has learned nothing but these steps."""
        model = type(self).__new__(type(self))
        model._max_factors = self._max_factors
        GrowingTNT.__init__(model, self.observation_space, self.action_space, max_nodes=self.max_nodes)
        model.trainer.warned = True
        model._fit(steps)
        return model

    def _fit(self, steps: Steps) -> None:
        self.trainer.fit(steps)

    def _filter(self, steps: Steps) -> IntArray:
        if self._weighs_outcomes(steps):
            return self._frozen()._filter(steps)
        return self._guard.read(lambda: self._learned().filter(self.trainer.as_nodes_take(steps)))

    def _smooth(self, steps: Steps) -> IntArray:
        return self._hindsight(steps)[0]

    def _hindsight(self, steps: Steps) -> tuple[IntArray, FloatArray]:
        if self._weighs_outcomes(steps):
            return self._frozen()._hindsight(steps)
        return self._guard.read(lambda: self._learned().smooth(self.trainer.as_nodes_take(steps)))

    def _beliefs(self, steps: Steps, hindsight: bool) -> csr_array:
        if self._weighs_outcomes(steps):
            beliefs = self._frozen()._beliefs(steps, hindsight)
            beliefs.resize((len(steps.rows), max(self.n_ids, beliefs.shape[1])))
            return beliefs
        return self._guard.read(
            lambda: self._learned().beliefs(self.trainer.as_nodes_take(steps), self.n_ids, hindsight)
        )

    def _surprises(self, steps: Steps) -> FloatArray:
        return self._frozen()._surprises(steps)

    def _weighs_outcomes(self, steps: Steps) -> bool:
        return self._sampler.net.transitions.has_outcomes and not (steps.rewards is None and steps.terminated is None)

    def _learned(self) -> Passes:
        if not self._sampler.net.n_live:
            raise ValueError("this model has no nodes yet: call fit, or let a wrapper teach it")
        if self._passes.net is not self._sampler.net:
            self._passes = Passes(self._sampler.net)
        return self._passes

    @held
    def _frozen(self) -> POMDP:
        """Return a snapshot that is kept until the map changes."""
        if self._snapshot is None or self._snapshot[0] != self.trainer.version:
            self._snapshot = self.trainer.version, self.snapshot()
        return self._snapshot[1]

    def _estimate(self) -> Estimate:
        if self._estimated is None or self._estimated[0] != self.trainer.version:
            self._estimated = self.trainer.version, Estimate(self._sampler)
        return self._estimated[1]

    def _typical_rows(self, slots: IntArray) -> FloatArray:
        net = self._sampler.net
        means = self._sampler.sums[slots, : self.observations.n_numbers] / net.nodes["visits"][slots, None]
        return np.hstack((means, shown(net.emissions.symbols)[slots]))

    def _prototype_rows(self) -> FloatArray:
        net, slots = self._sampler.net, self._sampler.established
        spread = self.observations.spread(self._typical_rows(slots))
        rows = np.zeros((self.n_ids, spread.shape[1]), spread.dtype)
        rows[net.nodes["id"][slots]] = spread
        return rows

    @held
    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"max_nodes": self.max_nodes}, to_arrays(self.trainer)

    @classmethod
    def _restore(
        cls, observation_space: Space[Any], action_space: Space[Any], settings: dict[str, Any], arrays: dict[str, Any]
    ) -> Self:
        model = cls.__new__(cls)
        model._max_factors = max(MAX_FACTORS, np.size(arrays.get("model/symbols/log_odds", ())))  # as it was learned
        cls.__init__(model, observation_space, action_space, max_nodes=settings.get("max_nodes"))
        load_arrays(model.trainer, arrays)
        return model


def _fields(
    observations: Any, actions: Any = None, episode_starts: Any = None, *, rewards: Any = None, terminated: Any = None
) -> tuple[Any, ...]:
    return observations, actions, episode_starts, rewards, terminated
