"""Keep an SB3 policy on the map whose ids it knows.

SB3 saves a policy with its observation space, so a space of ids carries a `KnownMap`. Saved policies name that class
and its fields: they must stay as they are.
"""

import sys
from copy import copy
from typing import Any

import numpy as np
from gymnasium import Space

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.base import Learner
from tnt_gym.wrappers.callers import Caller, find_caller
from tnt_gym.wrappers.finding import find_map

_MARK = "tnt_map"
_MOST_NODES, _FEWEST_NODES = 128, 4
"""How many nodes are compared."""
_DRIFT_OF_NUMBERS, _DRIFT_OF_SYMBOLS = 0.7, 0.4
"""How far nodes may have moved, as a share of the mean distance between nodes.

Unrelated maps are about 1 apart. Further learning moves a maze's nodes by up to 0.25, CartPole's by up to 0.6, and
those of symbols not at all.
"""


class KnownMap:
    """A map; or, once pickled or copied, what some of its ids showed at that time."""

    def __init__(self, model: Learner, of_state: bool = False) -> None:
        self.model: Learner | None = model
        self.of_state = of_state

    def __getstate__(self) -> dict[str, Any]:
        ids, rows = self._landmarks()
        return {"ids": ids.tolist(), "rows": rows.tolist(), "of_state": self.of_state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.model, self._saved = None, (np.array(state["ids"], np.int64), np.array(state["rows"]))
        self.of_state = state.get("of_state", False)
        found = find_map(find_caller(Caller.LOAD)[1])
        if found is not None and not self.fits(found.model):
            raise ValueError(
                "this policy was trained on another map than the env's, so the ids mean nothing to it. Use "
                'the map that was saved with it: VecTNT(venv, "map.npz"), or TNTObservationWrapper(env, "map.npz"). '
                'To use this map all the same, load with custom_objects={"observation_space": env.observation_space}'
            )

    def fits(self, model: Learner) -> bool:
        """Tell whether the ids mean much the same in `model`, as they do if it is this map after more learning."""
        if model is self.model or (self.of_state and getattr(model, "is_continuous", False)):  # its state holds no ids
            return True
        ids, rows = self._landmarks()
        if len(ids) < _FEWEST_NODES:
            return model.n_nodes > 0 or not len(ids)
        kept = np.isin(ids, model.nodes)
        if kept.sum() < _FEWEST_NODES:
            return bool(kept.mean() >= 0.5)
        then, now = rows[kept], model._prototype_rows()[ids[kept]]
        if then.shape != now.shape:
            return False
        distances = np.array([np.linalg.norm(now - row, axis=1) for row in then])
        drift = _DRIFT_OF_NUMBERS if model.observations.n_numbers else _DRIFT_OF_SYMBOLS
        return bool(distances.diagonal().mean() <= drift * distances.mean())

    def _landmarks(self) -> tuple[IntArray, FloatArray]:
        if self.model is None:
            return self._saved
        ids = self.model.nodes[:: self.model.n_nodes // _MOST_NODES + 1]
        return ids, self.model._prototype_rows()[ids]


def mark(space: Space[Any], model: Learner, of_state: bool = False) -> Space[Any]:
    """Note on a space of ids, or of `output="state"`, which map they belong to."""
    vars(space)[_MARK] = KnownMap(model, of_state)
    return space


def check_agent(model: Learner, shows_ids: bool, wrapper: str) -> None:
    """At a reset, refuse an SB3 agent that is about to misread this map, or to change it by being evaluated."""
    if "stable_baselines3" not in sys.modules:
        return
    caller, agent = find_caller(Caller.LEARN, Caller.EVALUATED_AGENT)
    if caller is None:
        return
    trained_on = find_map(agent.get_env()) if hasattr(agent, "get_env") else None
    found = trained_on if caller is Caller.LEARN else find_map(find_caller(Caller.EVALUATION_ENV)[1])
    if found is None or found.model is not model:  # the agent sees another wrapper's outputs
        return
    known = getattr(getattr(agent, "observation_space", None), _MARK, None)
    if caller is Caller.LEARN:
        if shows_ids and known is not None and not known.fits(model):
            raise ValueError(
                f"the agent knows the ids of another map. Give this env that map: {wrapper}(env, model=old_env.model). "
                "To train on this one all the same, set agent.observation_space = env.observation_space"
            )
        if shows_ids and (known is None or known.model is not model):  # loaded, or behind a wrapper with its own space
            agent.observation_space = mark(copy(agent.observation_space), model, bool(known and known.of_state))
        return
    right_call = f"{wrapper}(eval_env, model=train_env.model, learn=False)"
    if trained_on is not None and trained_on.model is model:
        if found.learning and find_caller(Caller.CALLBACK)[0]:
            raise ValueError(f"this evaluation env would teach the training map. Make one that is frozen: {right_call}")
    elif trained_on is not None:
        known = known or KnownMap(trained_on.model)
    is_new = not model.n_nodes and trained_on is not None and trained_on.model is not model
    if shows_ids and known is not None and (is_new or not known.fits(model)):
        raise ValueError(
            "this evaluation env has another map than the agent was trained on, so the ids mean nothing to it. "
            f"Give it the training map, or the path of the one saved with the policy: {right_call}"
        )
