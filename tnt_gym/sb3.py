"""Stable-Baselines3: the wrapper for its vector envs, and callbacks that keep the map with the policy."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy import array, ndarray

try:
    from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
    from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}: tnt_gym.sb3 needs pip install "tnt-gym[sb3]"', name=error.name) from error

from tnt_gym.model.steps import START
from tnt_gym.wrappers.base import ModelOrPath, Output, describe
from tnt_gym.wrappers.batch import BatchWrapper, unbatch
from tnt_gym.wrappers.finding import FoundMap, find_map
from tnt_gym.wrappers.snapshots import snapshot


class VecTNT(BatchWrapper, VecEnvWrapper):
    """`TNTObservationWrapper` for an SB3 vector env: one model, and one belief for each env.

    Where an episode ends, `terminal_observation` holds an output too, and `info["tnt"]` describes that last step.
    """

    def __init__(
        self,
        venv: VecEnv,
        model: ModelOrPath | None = None,
        *,
        output: Output = "bmu",
        learn: bool = True,
        max_nodes: int | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(venv, VecEnv):
            raise ValueError(
                f"venv must be an SB3 vector env, such as make_vec_env returns, not a {type(venv).__name__}. "
                "Gymnasium's envs take TNTObservationWrapper or TNTVectorObservationWrapper"
            )
        if unwrap_vec_normalize(venv) is not None:
            raise ValueError(
                "SB3 takes the observations of a VecNormalize for the agent's own, so it must go outside: "
                'VecNormalize(VecTNT(venv)), with norm_obs=False if the output is "bmu"'
            )
        self.venv = venv  # SB3 looks up any missing attribute in it
        self._choose_model(model, venv.observation_space, venv.action_space, output=output, learn=learn, seed=seed)
        metadata = venv.get_attr("metadata", [0])[0] if venv.has_attr("metadata") else {}
        VecEnvWrapper.__init__(self, venv, self._start_tracking(venv.num_envs, max_nodes, metadata))
        # A batch of one takes the calls for one stream where it can: NumPy's cost for each call would double its step.
        shapes = venv.action_space.shape, venv.observation_space.shape
        self._lone_actions, self._lone_observations = (
            (1, *shape) if venv.num_envs == 1 and shape is not None else None for shape in shapes
        )
        self._row = self._tracker.row

    def reset(self) -> Any:
        self._check_agent()
        self._interrupt()
        estimates = self._advance(self._encode(self.venv.reset()), np.full(self.num_envs, START))
        self._starting = False
        return estimates.outputs

    def step_async(self, actions: np.ndarray) -> None:
        if type(actions) is ndarray and actions.shape == self._lone_actions:
            code = self._model.actions.encode(actions[0])
            self._pending_codes: Any = START if self._interrupt() else code
        else:
            self._pending_codes = self._codes(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, dones, inner_infos = self.venv.step_wait()
        codes = self._pending_codes
        if type(codes) is int:
            if type(observations) is ndarray and observations.shape == self._lone_observations and not dones[0]:
                output, info = self._step_alone(observations[0], codes, rewards[0], inner_infos[0])
                return output, rewards, dones, [info]
            codes = array([codes])
        rows, infos = self._encode(observations), [snapshot(info) for info in inner_infos]
        seen = unbatch(self.venv.observation_space, snapshot(observations))
        if ended := dones.nonzero()[0].tolist():
            finals = {env: infos[env]["terminal_observation"] for env in ended if "terminal_observation" in infos[env]}
            terminated = dones & ~array([info.get("TimeLimit.truncated", False) for info in infos], bool)
            last, estimates = self._advance_through_resets(rows, codes, rewards, terminated, dones, finals)
            for env, final in finals.items():
                seen[env], infos[env]["terminal_observation"] = final, last.outputs[env].copy()
        else:
            last = estimates = self._advance(rows, codes, rewards)
        self._starting = False
        columns = last.bmu.tolist(), last.confidence.tolist(), last.surprise.tolist(), seen, last.missing.tolist()
        for info, bmu, confidence, surprise, observation, missing in zip(infos, *columns, strict=True):
            info["tnt"] = describe(bmu, confidence, surprise, observation, missing)
        return estimates.outputs, rewards, dones, infos

    def _step_alone(
        self, observation: Any, code: int, reward: float, info: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        missing = self._model.observations.write(observation, row := self._row)
        bmu, confidence, surprise = self._tracker.step(row, code, self._learning, reward)
        self._starting, info, observation = False, snapshot(info), snapshot(observation)
        info["tnt"] = describe(bmu, confidence, surprise, observation, missing)
        return array([bmu]) if self._output == "bmu" else self._vector_outputs(), info

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Set an attribute where `get_attr` finds it. SB3's own would set it on each env's outermost wrapper."""
        if attr_name == "learning":
            self.env_method("unfreeze" if value else "freeze", indices=indices)
        elif self.venv.has_attr("set_wrapper_attr"):
            self.venv.env_method("set_wrapper_attr", attr_name, value, indices=indices)
        else:
            self.venv.set_attr(attr_name, value, indices)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        """Call a method of each env. `"freeze"` and `"unfreeze"` reach this wrapper, as they would a single one."""
        if method_name not in ("freeze", "unfreeze"):
            return super().env_method(method_name, *args, indices=indices, **kwargs)
        if indices is not None:
            raise ValueError(f"VecTNT can only {method_name} all of its envs at once")
        return [getattr(self, method_name)()] * self.num_envs


class TNTCheckpointCallback(CheckpointCallback):
    """SB3's `CheckpointCallback` that also saves the map: `rl_model_map_100_steps.npz` by `rl_model_100_steps.zip`."""

    def _init_callback(self) -> None:
        _require_map(self.training_env, "training")
        super()._init_callback()

    def _on_step(self) -> bool:
        if self.n_calls % self.save_freq == 0:  # the map goes first, so that no policy is ever on disk without it
            _require_map(self.training_env, "training").model.save(self._checkpoint_path("map_", extension="npz"))
        return super()._on_step()


class TNTEvalCallback(EvalCallback):
    """SB3's `EvalCallback` that also saves `best_model_map.npz` beside `best_model.zip`.

    It checks that the evaluation env follows the training map without teaching it.
    """

    def _init_callback(self) -> None:
        training, evaluation = _require_map(self.training_env, "training"), _require_map(self.eval_env, "evaluation")
        self._map = evaluation.model
        if evaluation.learning or (training.learning and evaluation.model is not training.model):
            raise ValueError(
                "the evaluation env must follow the training map without teaching it: "
                "VecTNT(eval_venv, model=train_env.model, learn=False)"
            )
        super()._init_callback()

    def _on_step(self) -> bool:
        best = self.best_mean_reward
        go_on = super()._on_step()
        if self.best_mean_reward > best and self.best_model_save_path is not None:
            self._map.save(Path(self.best_model_save_path) / "best_model_map.npz")
        return go_on


def _require_map(venv: VecEnv, role: str) -> FoundMap:
    if (found := find_map(venv)) is None:
        raise ValueError(f"the {role} env has no map: wrap it in VecTNT")
    return found
