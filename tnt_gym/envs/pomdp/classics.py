"""Five standard problems of partial observability. Each has its model, with a discount, as `true_model()`."""

import numpy as np
from gymnasium import spaces

from tnt_gym.checks import whole_number
from tnt_gym.envs.pomdp.env import POMDPEnv
from tnt_gym.envs.pomdp.grid_problem import GridProblem, State
from tnt_gym.envs.pomdp.vector import POMDPVectorEnv
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical
from tnt_gym.model.pomdp import POMDP

MAX_LENGTH = 10_000


class TigerEnv(POMDPEnv):
    """Listen for the tiger, then open the other door (Kaelbling, Littman and Cassandra 1998).

    Actions
        0 listen, 1 open the left door, 2 open the right door.
    Observations
        After listening, 0 for a tiger heard on the left and 1 on the right, which is true 85 % of the time. Otherwise
        2. `info["state"]` is the tiger's side, 0 or 1, for scoring only.
    Reward and episode end
        −1 to listen. A door ends the episode, with −100 if the tiger is behind it and +10 if not. The discount is 0.95.

    Args:
        max_steps, render_mode: As in `POMDPEnv`.
    """

    never_reuses_buffers = True

    def __init__(self, *, max_steps: int | None = 200, render_mode: str | None = None) -> None:
        sides, rewards = np.arange(2), np.array([(-1.0, -1.0), (-100.0, 10.0), (10.0, -100.0)])
        heard, silence = np.array([(0.85, 0.15, 0.0), (0.15, 0.85, 0.0)]), np.array([(0.0, 0.0, 1.0)] * 2)
        model = POMDP(
            spaces.Discrete(3),
            spaces.Discrete(3),
            outcomes=[Outcomes(sides, sides, rewards[code], np.full(2, code > 0), np.ones(2)) for code in range(3)],
            start=(0.5, 0.5),
            emissions={"categorical": Categorical([heard, silence, silence, silence])},
            discount=0.95,
            names={
                "states": ("tiger left", "tiger right"),
                "actions": ("listen", "open left", "open right"),
                "observations": ("roar left", "roar right", "nothing"),
            },
        )
        super().__init__(model, max_steps=max_steps, render_mode=render_mode)


class TMazeEnv(GridProblem):
    """Remember a sign along a corridor, and turn its way at the end (Bakker 2002).

    Actions
        0 up, 1 down, 2 left, 3 right. The corridor leads right.
    Observations
        In the first cell, 0 if the goal is up and 1 if it is down; 2 in the corridor; 3 at the junction; 4 in either
        arm.
    Reward and episode end
        Either arm ends the episode, with +4 for the goal's and −0.1 for the other. A move into a wall gives −0.1. The
        discount is 0.98.

    Args:
        length: The number of steps from the first cell to the junction, at most 10,000.
        max_steps: By default 10 · length + 50.
        render_mode: "human" or "rgb_array".
    """

    never_reuses_buffers = True
    exits, discount = "ud", 0.98
    sights = ("goal up", "goal down", "corridor", "junction", "arm")

    def __init__(self, length: int = 10, *, max_steps: int | None = None, render_mode: str | None = None) -> None:
        length = whole_number("length", length, 1, MAX_LENGTH)
        rows = " " * length + "u", "S" + "." * (length - 1) + "J", " " * length + "d"
        starts = [State(secret, 1, 0) for secret in self.sights[:2]]
        super().__init__(rows, starts, 10 * length + 50 if max_steps is None else max_steps, render_mode)

    def _arrive(self, before: State, after: State) -> tuple[State, float]:
        if (cell := self._cell(after)) in self.exits:
            return after, 4.0 if (cell == "u") == (after.secret == "goal up") else -0.1
        return after, -0.1 if after == before else 0.0

    def _sight(self, state: State) -> str:
        return {"S": state.secret, ".": "corridor", "J": "junction"}.get(self._cell(state), "arm")


class HeavenHellEnv(GridProblem):
    """Go out of your way to ask a priest which exit is heaven (Geffner and Bonet 1998).

        0 1 2 3 4      0 and 4 are the exits
            5
            6          the start
            7 8 9      9 is the priest

    Actions
        0 up, 1 down, 2 left, 3 right.
    Observations
        The number of the cell; but at the priest, 9 if heaven is on the left and 10 if it is on the right.
    Reward and episode end
        Either exit ends the episode, with +1 for heaven and −1 for hell. The discount is 0.99.

    Args:
        max_steps, render_mode: As in `POMDPEnv`.
    """

    never_reuses_buffers = True
    exits, discount = "04", 0.99
    sights = (*(f"cell {number}" for number in range(9)), "heaven left", "heaven right")

    def __init__(self, *, max_steps: int | None = 200, render_mode: str | None = None) -> None:
        starts = [State(secret, 2, 2) for secret in self.sights[-2:]]
        super().__init__(("01234", "  5", "  6", "  789"), starts, max_steps, render_mode)

    def _arrive(self, before: State, after: State) -> tuple[State, float]:
        if (cell := self._cell(after)) in self.exits:
            return after, 1.0 if (cell == "0") == (after.secret == "heaven left") else -1.0
        return after, 0.0

    def _sight(self, state: State) -> str:
        return state.secret if (cell := self._cell(state)) == "9" else f"cell {cell}"


class LoadUnloadEnv(GridProblem):
    """Carry loads along a road of five cells, without seeing whether you have one (Meuleau et al. 1999).

    Actions
        0 left, 1 right.
    Observations
        0 at the left end, where the cart unloads; 1 on the road; 2 at the right end, where it is loaded.
    Reward and episode end
        The cart starts empty at the left end, and gets +1 each time that it brings a load there. Only `max_steps` ends
        an episode. The discount is 0.95.

    Args:
        max_steps, render_mode: As in `POMDPEnv`.
    """

    never_reuses_buffers = True
    actions, discount = ("left", "right"), 0.95
    sights = ("unload", "road", "load")

    def __init__(self, *, max_steps: int | None = 200, render_mode: str | None = None) -> None:
        super().__init__(("01112",), [State("empty", 0, 0)], max_steps, render_mode)

    def _arrive(self, before: State, after: State) -> tuple[State, float]:
        cargo = {"unload": "empty", "load": "loaded"}.get(self._sight(after), before.secret)
        return after._replace(secret=cargo), float((before.secret, cargo) == ("loaded", "empty"))

    def _sight(self, state: State) -> str:
        return self.sights[int(self._cell(state))]


class CheeseMazeEnv(GridProblem):
    """Find the cheese in a maze of eleven cells, seeing only the walls around you (McCallum 1993).

        0 1 2 1 3
        4   4   4
        5   6   5      6 is the cheese

    Actions
        0 up, 1 down, 2 left, 3 right.
    Observations
        The number in the plan above.
    Reward and episode end
        An episode starts in any other cell than the cheese's, which ends it with +1. The discount is 0.95.

    Args:
        max_steps, render_mode: As in `POMDPEnv`.
    """

    never_reuses_buffers = True
    exits, discount = "6", 0.95
    sights = ("left corner", "passage", "fork", "right corner", "shaft", "dead end", "cheese")

    def __init__(self, *, max_steps: int | None = 200, render_mode: str | None = None) -> None:
        rows = "01213", "4 4 4", "5 6 5"
        starts = [State("", row, column) for row, column in np.ndindex(3, 5) if rows[row][column] not in " 6"]
        super().__init__(rows, starts, max_steps, render_mode)

    def _arrive(self, before: State, after: State) -> tuple[State, float]:
        return after, float(self._cell(after) in self.exits)

    def _sight(self, state: State) -> str:
        return self.sights[int(self._cell(state))]


class TigerVectorEnv(POMDPVectorEnv):
    single_env = TigerEnv


class TMazeVectorEnv(POMDPVectorEnv):
    single_env = TMazeEnv


class HeavenHellVectorEnv(POMDPVectorEnv):
    single_env = HeavenHellEnv


class LoadUnloadVectorEnv(POMDPVectorEnv):
    single_env = LoadUnloadEnv


class CheeseMazeVectorEnv(POMDPVectorEnv):
    single_env = CheeseMazeEnv
