"""Call functions and Stable-Baselines3's callbacks as its own agents do. Functions need no SB3."""

import sys
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import concatenate, create_empty_array


class Callbacks:
    """The callbacks of one call of `learn`, which they see as one rollout in a vector env of one."""

    def __init__(self, agent: Any, callback: Any, steps: int) -> None:
        given = [] if callback is None else callback if isinstance(callback, list | tuple) else [callback]
        self._agent, self._locals = agent, {"self": agent, "total_timesteps": steps}
        self._objects = [each for each in given if hasattr(each, "init_callback") and not isinstance(each, type)]
        self._functions = [each for each in given if each not in self._objects]
        for each in self._functions:
            if not callable(each) or isinstance(each, type):
                raise ValueError(
                    f"callback must be a function (locals, globals), an SB3 callback or a list of those, not {each!r}"
                )

    def __bool__(self) -> bool:
        return bool(self._objects or self._functions)

    def __enter__(self) -> None:
        if self._objects:
            from stable_baselines3.common.logger import HumanOutputFormat, Logger

            self._agent.logger = Logger(None, [HumanOutputFormat(sys.stdout)] if self._agent.verbose else [])
        for each in self._objects:
            each.init_callback(self._agent)
            each.on_training_start(self._locals, globals())
            each.on_rollout_start()

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        if error is None:
            for each in self._objects:
                each.on_rollout_end()
                each.on_training_end()
        vars(self._agent).pop("logger", None)  # it may hold a stream, which cannot be copied

    def on_step(self, action: Any, observation: Any, reward: float, done: bool, info: dict[str, Any]) -> bool:
        """Call them all, and return whether to go on. A function that returns nothing does not stop training."""
        self._locals.update(
            actions=_batch(self._agent.action_space, action),
            new_obs=_batch(self._agent.observation_space, observation),
            rewards=np.array([reward]),
            dones=np.array([done], bool),
            infos=[info],
        )
        answers = [function(self._locals, globals()) for function in self._functions]
        for each in self._objects:
            each.update_locals(self._locals)
            answers.append(bool(each.on_step()))
        return all(answer is None or answer for answer in answers)


def _batch(space: Space[Any], value: Any) -> Any:
    batch: Any = create_empty_array(space, 1)
    return concatenate(space, [value], batch)
