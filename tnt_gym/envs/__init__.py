"""The environments. Importing this package registers their ids; their modules load when one is made."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym

from tnt_gym.lazy import lazy_names

if TYPE_CHECKING:
    from tnt_gym.envs.layout import Layout, move_walls, random_maze
    from tnt_gym.envs.maze import NoisyMazeEnv
    from tnt_gym.envs.maze_files import parse_maze, read_maze
    from tnt_gym.envs.room import AliasedRoomEnv, random_room

__all__ = [
    "AliasedRoomEnv",
    "Layout",
    "NoisyMazeEnv",
    "move_walls",
    "parse_maze",
    "random_maze",
    "random_room",
    "read_maze",
]

__getattr__ = lazy_names(
    __name__,
    {
        **dict.fromkeys(("Layout", "move_walls", "random_maze"), "layout"),
        **dict.fromkeys(("parse_maze", "read_maze"), "maze_files"),
        **dict.fromkeys(("AliasedRoomEnv", "random_room"), "room"),
        "NoisyMazeEnv": "maze",
    },
)


def _register(env_id: str, home: str, vector_home: str | None = None, **kwargs: Any) -> None:
    single, vector = f"{__name__}.{home}Env", f"{__name__}.{vector_home or home}VectorEnv"
    gym.register(env_id, single, vector_entry_point=vector, kwargs=kwargs, **_UNWRAPPED)


_UNWRAPPED: dict[str, Any] = {"order_enforce": False, "disable_env_checker": True}
"""The envs check their own actions and the order of calls, so `gym.make` need not wrap them."""

_register("NoisyMaze-v0", "maze:NoisyMaze")
for _side in (5, 10, 20, 50, 100):
    _register(f"NoisyMaze-{_side}x{_side}-v0", "maze:NoisyMaze", size=_side)
_register("AliasedRoom-v0", "room:AliasedRoom")
_register("POMDP-v0", "pomdp.env:POMDP", "pomdp.vector:POMDP")
for _name in ("Tiger", "TMaze", "HeavenHell", "LoadUnload", "CheeseMaze"):
    _register(f"{_name}-v0", f"pomdp.classics:{_name}")
_register("DualSensorMotor-v0", "dual_sensor:DualSensorMotor", "dual_sensor_vector:DualSensorMotor")
