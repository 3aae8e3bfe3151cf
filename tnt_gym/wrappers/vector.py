"""The wrapper for Gymnasium's vector envs."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from tnt_gym.arrays import BoolArray
from tnt_gym.model.steps import SKIP, START
from tnt_gym.wrappers.base import ModelOrPath, Output, describe
from tnt_gym.wrappers.batch import BatchWrapper, Estimates, unbatch
from tnt_gym.wrappers.snapshots import snapshot

_MASKS = tuple(f"_{name}" for name in describe(0, 0.0, 0.0, None, 0))


class TNTVectorObservationWrapper(BatchWrapper, VectorWrapper):
    """`TNTObservationWrapper` for a Gymnasium vector env: one model, and one belief for each env.

    It follows every autoreset mode and partial resets. Under same-step autoreset, `info["final_obs"]` holds outputs
    too, and `info["final_info"]["tnt"]` describes them.
    """

    def __init__(
        self,
        envs: VectorEnv,
        model: ModelOrPath | None = None,
        *,
        output: Output = "bmu",
        learn: bool = True,
        max_nodes: int | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(envs, VectorEnv):
            raise ValueError(
                f"envs must be a Gymnasium vector env, not a {type(envs).__name__}. "
                "One env takes TNTObservationWrapper, and SB3's vector envs take tnt_gym.sb3.VecTNT"
            )
        if "autoreset_mode" not in envs.metadata:
            raise ValueError('the vector env must say how it starts episodes, in metadata["autoreset_mode"]')
        VectorWrapper.__init__(self, envs)
        self._resets_at_once = AutoresetMode(envs.metadata["autoreset_mode"]) is AutoresetMode.SAME_STEP
        self._choose_model(
            model, envs.single_observation_space, envs.single_action_space, output=output, learn=learn, seed=seed
        )
        self.single_observation_space = self._start_tracking(envs.num_envs, max_nodes, envs.metadata)
        self.observation_space = batch_space(self.single_observation_space, envs.num_envs)
        self._everyone, self._inner_space = np.ones(envs.num_envs, bool), envs.single_observation_space

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        chosen = (options or {}).get("reset_mask")
        starting = self._interrupt()
        observations, info = self.env.reset(seed=seed, options=options and dict(options))  # the env pops the mask
        rows = self._encode(observations)
        restarted = self._everyone.copy()
        if chosen is not None:  # some envs ignore the mask and reset every copy
            same = self._rows is not None and np.isclose(rows, self._rows, 0.0, 0.0, equal_nan=True).all(axis=1)
            restarted = np.asarray(chosen, bool) | np.logical_not(same)
        estimates = self._advance(rows, np.where(restarted, START, SKIP))
        self._starting = starting & ~restarted
        return estimates.outputs, snapshot(info) | self._report(estimates, observations, restarted)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        codes = self._codes(actions)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        rows, info, ended = self._encode(observations), snapshot(info), np.logical_or(terminated, truncated)
        if self._resets_at_once and ended.any():
            finals = {env: info["final_obs"][env] for env in np.flatnonzero(ended).tolist() if "final_obs" in info}
            last, estimates = self._advance_through_resets(rows, codes, rewards, terminated, ended, finals)
            if finals:
                self._report_finals(info, last, finals, ended)
        else:
            estimates = self._advance(rows, codes, rewards, terminated)
        self._starting = False if self._resets_at_once else ended
        info |= self._report(estimates, observations, self._everyone.copy())
        return estimates.outputs, rewards, terminated, truncated, info

    def _report(self, estimates: Estimates, observations: Any, mask: BoolArray) -> dict[str, Any]:
        """Return the entries of an info, each beside its mask as Gymnasium has them."""
        _, bmu, confidence, surprise, missing = estimates
        observation = _as_info(self._inner_space, snapshot(observations))
        report = describe(bmu, confidence, surprise, observation, missing) | dict.fromkeys(_MASKS, mask)
        return {"tnt": report, "_tnt": mask}

    def _report_finals(self, info: dict[str, Any], last: Estimates, finals: dict[int, Any], ended: BoolArray) -> None:
        space, filler = self._inner_space, next(iter(finals.values()))
        each = [finals.get(env, filler) for env in range(self.num_envs)]
        batch: Any = create_empty_array(space, self.num_envs)
        observations = concatenate(space, each, batch)
        info["final_info"] = info.get("final_info", {}) | self._report(last, observations, ended)
        info["_final_info"] = ended
        info["final_obs"] = np.full(self.num_envs, None)
        for env in finals:
            info["final_obs"][env] = last.outputs[env].copy()


def _as_info(space: Space[Any], batch: Any) -> Any:
    """Gymnasium's infos hold only dicts and arrays, so a batch of tuples or of text becomes an array of objects."""
    if isinstance(batch, np.ndarray):
        return batch
    if isinstance(space, spaces.Dict):
        return {key: _as_info(child, batch[key]) for key, child in space.items()}
    return np.fromiter(unbatch(space, batch), object)
