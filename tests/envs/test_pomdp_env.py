"""`POMDP-v0` and the classics: Gymnasium's rules, and draws that follow the model."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from numpy.testing import assert_allclose, assert_array_equal

from tnt_gym import POMDP, GrowingTNT
from tnt_gym.model.drawing import Lottery
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical, Gaussian, NoisySymbols
from tnt_gym.rendering import theme

CLASSICS = ("Tiger-v0", "TMaze-v0", "HeavenHell-v0", "LoadUnload-v0", "CheeseMaze-v0")
COVARIANCE = np.array([[0.04, 0.03], [0.03, 0.09]])
MEANS = np.array([[0.0, 0.0], [1.0, 2.0], [3.0, 1.0]])
PLANE = spaces.Box(-9, 9, (2,))


def model_of(observation_space, action_space, n_actions, emissions, **settings):
    """Three states, from each of which there are six outcomes."""
    rng = np.random.default_rng(0)
    states, targets, ends = np.repeat(range(3), 6), np.tile([0, 0, 1, 1, 2, 2], 3), np.arange(18) % 6 == 5
    outcomes = [
        Outcomes(states, targets, np.arange(18.0) + 100 * code, ends, rng.dirichlet(np.ones(6), 3).ravel())
        for code in range(n_actions)
    ]
    start = (0.7, 0.3, 0.0)
    return POMDP(observation_space, action_space, outcomes=outcomes, start=start, emissions=emissions, **settings)


def symbolic(**settings):
    emissions = {"categorical": Categorical(list(np.random.default_rng(1).dirichlet(np.ones(4), (3, 3))))}
    return model_of(spaces.Discrete(4, start=-1), spaces.Discrete(2, start=5), 2, emissions, **settings)


def mixed():
    space = spaces.Dict(place=PLANE, flags=spaces.Tuple((spaces.Discrete(3), spaces.Text(4))))
    emissions = {"gaussian": Gaussian(MEANS, COVARIANCE), "symbols": NoisySymbols([[0], [1], [2]], [3], [0.3])}
    return model_of(space, spaces.Box(-1, 1, (1,)), 3, emissions)


def bounded():
    emissions = {"gaussian": Gaussian(MEANS, COVARIANCE)}
    return model_of(spaces.Box(0, 3, (2,)), spaces.MultiDiscrete([2, 2]), 4, emissions, leap=0.1)


def true_maze():
    return gym.make("NoisyMaze-5x5-v0").unwrapped.true_model()


@pytest.fixture(params=[*CLASSICS, symbolic, mixed, bounded, true_maze])
def named(request):
    """An id and its arguments."""
    if isinstance(request.param, str):
        return request.param, {"max_steps": 9}
    return "POMDP-v0", {"model": request.param(), "max_steps": 9}


def play(env, actions, seed):
    """Return what each call gave, with a reset in place of the step that follows an ending."""
    observation, info = env.reset(seed=seed)
    results = [(observation, 0.0, False, False, info)]
    for action in actions:
        if any(results[-1][2:4]):
            observation, info = env.reset()
            results.append((observation, 0.0, False, False, info))
        else:
            results.append(env.step(action))
    return results


def batch(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))


def test_it_passes_check_env(named, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gym.make(named[0], **named[1])
    assert env is env.unwrapped
    assert vars(type(env))["never_reuses_buffers"]
    assert env.metadata["n_states"] == env.true_model().n_states
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*infinity")
        check_env(env)


def test_the_single_env_the_vector_env_and_the_walk_agree(named):
    env, envs = gym.make(named[0], **named[1]), gym.make_vec(named[0], 1, **named[1])
    walk = env.walk(600, seed=3)
    actions = list(iterate(batch_space(env.action_space, 600), walk.actions))[:-1]
    observations, rewards, terminated, truncated, infos = zip(*play(env, actions, 3), strict=True)
    assert all(observation in env.observation_space for observation in observations)
    assert data_equivalence(batch(env.observation_space, observations), walk.observations, exact=True)
    assert [info["state"] for info in infos] == walk.states.tolist()
    assert_array_equal(np.logical_or(terminated, truncated)[:-1], walk.episode_starts[1:])
    assert np.diff(np.flatnonzero(walk.episode_starts)).max() <= 10
    envs.reset(seed=3)
    for t, action in enumerate(actions, 1):
        seen, *rest, info = envs.step(batch(env.action_space, [action]))
        assert data_equivalence(seen, batch(env.observation_space, [observations[t]]), exact=True)
        assert [each.item() for each in (*rest, info["state"])] == [
            rewards[t],
            terminated[t],
            truncated[t],
            walk.states[t],
        ]


def test_a_pickle_and_a_spec_give_the_same_env(named):
    env = gym.make(named[0], **named[1])
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(30)]
    assert env.spec.max_episode_steps == 9
    assert data_equivalence(play(gym.make(env.spec), actions, 1), play(env, actions, 1), exact=True)
    copy = pickle.loads(pickle.dumps(env))
    assert data_equivalence(play(copy, actions, None), play(env, actions, None), exact=True)


def test_a_reset_mask_restarts_only_its_copies(named):
    envs = gym.make_vec(named[0], 4, **named[1])
    mask = np.array([True, False, False, True])
    with pytest.raises(gym.error.ResetNeeded):
        envs.reset(options={"reset_mask": mask})
    envs.reset(seed=0)
    before, *_, old = envs.step(envs.action_space.sample())
    after, new = envs.reset(options={"reset_mask": mask})
    assert after in envs.observation_space
    assert data_equivalence(*(list(iterate(envs.observation_space, each))[1:3] for each in (before, after)))
    assert_array_equal(new["state"][~mask], old["state"][~mask])
    assert envs.true_model().start[new["state"][mask]].all()


def shares(values, n):
    return np.bincount(values, minlength=n) / len(values)


def test_starts_outcomes_and_symbols_have_the_models_probabilities():
    model, n = symbolic(), 200_000
    envs, block = gym.make_vec("POMDP-v0", n, model=model), model.emissions["categorical"]
    first, info = envs.reset(seed=0)
    before = info["state"]
    assert_allclose(shares(before, 3), model.start, atol=0.005)
    assert_allclose(shares(first[before == 1] + 1, 4), block.after(-1).toarray()[1], atol=0.01)
    seen, rewards, terminated, _, info = envs.step(np.full(n, 6))
    outcomes, entries = model.outcomes(6), (rewards - 100).astype(int)
    assert_allclose(shares(entries, 18), model.start[outcomes.states] * outcomes.probabilities, atol=0.005)
    assert_array_equal(info["state"], outcomes.next_states[entries])
    assert_array_equal(terminated, outcomes.terminated[entries])
    assert_allclose(shares(seen[info["state"] == 2] + 1, 4), block.after(1).toarray()[2], atol=0.01)


def test_numbers_and_noisy_symbols_have_the_models_distribution():
    walk = gym.make("POMDP-v0", model=mixed()).walk(100_000, seed=0)
    errors = walk.observations["place"] - MEANS[walk.states]
    assert_allclose(errors.mean(axis=0), 0, atol=0.005)
    assert_allclose(np.cov(errors.T), COVARIANCE, atol=0.002)
    assert_allclose(shares((walk.observations["flags"][0] - walk.states) % 3, 3), (0.7, 0.15, 0.15), atol=0.005)


def test_a_lottery_gives_each_entry_its_probability_exactly():
    rng, sizes = np.random.default_rng(0), [1, 2, 3, 7, 50, 50]
    rows = [rng.dirichlet(np.full(size, 0.3)) for size in sizes] + [np.array([0.0, 0.5, 0.0, 0.5, 0.0])]
    bounds, u = np.cumsum([0, *map(len, rows)]), np.append(np.arange(100_000) / 100_000, 1 - 2**-53)
    lottery = Lottery.of(bounds, np.concatenate(rows))
    for row, expected in enumerate(rows):
        found = shares(lottery.draw_all(np.full(len(u), row), u) - bounds[row], len(expected))
        assert_allclose(found, expected, atol=5e-4)
        assert not found[expected == 0].any()


@pytest.mark.parametrize("action", [4, 7, 5.0, "5", None, [5, 6], np.ma.array(5, mask=True)])
def test_a_bad_action_is_refused_and_changes_nothing(action):
    env, twin = (gym.make("POMDP-v0", model=symbolic()) for _ in range(2))
    envs, twins = (gym.make_vec("POMDP-v0", 2, model=symbolic()) for _ in range(2))
    for each, good, bad, other in ((env, 5, action, twin), (envs, [5, 6], [5, action], twins)):
        with pytest.raises(gym.error.ResetNeeded):
            each.step(good)
        each.reset(seed=0), other.reset(seed=0)
        with pytest.raises(ValueError, match=r"action|inhomogeneous"):
            each.step(bad)
        assert data_equivalence([each.step(good) for _ in range(9)], [other.step(good) for _ in range(9)])


def test_bad_arguments_are_named(tmp_path):
    for env_id, settings, cause in [
        ("POMDP-v0", {}, "model must be a POMDP"),
        ("POMDP-v0", {"model": symbolic(), "max_steps": 0}, "max_steps"),
        ("TMaze-v0", {"length": 0}, "length"),
        ("TMaze-v0", {"length": 10**9}, "length"),
    ]:
        with pytest.raises(ValueError, match=cause):
            gym.make(env_id, **settings)
    with pytest.raises(FileNotFoundError):
        gym.make("POMDP-v0", model=tmp_path / "missing.npz")
    envs = gym.make_vec("POMDP-v0", 2, model=mixed())
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="2 actions, not 3"):
        envs.step(np.zeros((3, 1), np.float32))


def test_the_step_limit_is_200_unless_it_is_changed():
    def length(envs):
        envs.reset(seed=0)
        return next((t for t in range(1, 500) if envs.step([0])[3][0]), None)

    model = gym.make("LoadUnload-v0").true_model()
    for settings, steps in [({}, 200), ({"max_steps": None}, None), ({"max_episode_steps": 7}, 7)]:
        for mode in ("sync", "vector_entry_point"):
            assert length(gym.make_vec("POMDP-v0", 1, mode, model=model, **settings)) == steps


def test_an_episode_can_start_in_a_chosen_state():
    env = gym.make("CheeseMaze-v0")
    assert env.reset(options={"state": 6}) == (4, {"state": 6})
    assert env.step(1) == (6, 1.0, True, False, {"state": 9})
    with pytest.raises(ValueError, match="terminal"):
        env.reset(options={"state": 9})


def test_an_episode_that_finds_itself_in_a_terminal_state_ends():
    env = gym.make("POMDP-v0", model=symbolic(terminal=[False, True, False]))
    walk = env.walk(1000, seed=0)
    after = walk.episode_starts[2:][(walk.states == 1)[:-2] & ~walk.episode_starts[1:-1]]
    assert len(after) > 50 and after.all()


def test_a_file_in_cassandras_format_can_be_played(tmp_path):
    (tmp_path / "lamp.POMDP").write_text(
        "discount: 0.9\nvalues: reward\nstates: off on\nactions: flip\nobservations: dark lit\nstart: off\n"
        "T: flip\n0 1\n1 0\nO: flip\n1 0\n0 1\nR: flip : off : * : * 3\n"
    )
    results = play(gym.make("POMDP-v0", model=tmp_path / "lamp.POMDP"), [0, 0], 0)
    assert [result[:2] for result in results] == [(2, 0), (1, 3), (0, 0)]


def pixels(frame, colour):
    return np.argwhere((frame == colour).all(axis=2))


def test_each_state_has_its_own_picture(named):
    env = gym.make(named[0], render_mode="rgb_array", **named[1])
    envs = gym.make_vec(named[0], 1, render_mode="rgb_array", **named[1])
    observation, _ = env.reset(seed=0)
    envs.reset(seed=0)
    assert_array_equal(envs.render(), [env.render()])
    assert_array_equal(pickle.loads(pickle.dumps(env)).render(), env.render())
    frames = [env.draw(state, observation) for state in range(env.metadata["n_states"])]
    assert all(len(pixels(frame, theme.AGENT)) for frame in frames)
    assert len({frame.tobytes() for frame in frames}) == len(frames)


def test_a_t_maze_is_drawn_with_its_goal_and_follows_the_agent_to_it():
    env = gym.make("TMaze-v0", length=100, render_mode="rgb_array")
    for seed in range(4):
        sign = env.reset(seed=seed)[0]
        assert not len(pixels(env.render(), theme.GOAL))
        for _ in range(100):
            env.step(3)
        goal, agent, trap = (pixels(env.render(), c).mean(axis=0) for c in (theme.GOAL, theme.AGENT, theme.TRAP))
        assert_allclose((goal + trap) / 2, agent, atol=2)
        assert (goal[0] > agent[0]) == sign


def test_a_saved_model_and_a_learned_one_can_be_played(tmp_path):
    symbolic().save(tmp_path / "model.npz")
    walks = [gym.make("POMDP-v0", model=model).walk(50, 0) for model in (symbolic(), tmp_path / "model.npz")]
    assert data_equivalence(*walks)
    maze = gym.make("NoisyMaze-v0", size=3, noise=0.1, goal=None)
    learner = GrowingTNT(maze.observation_space, maze.action_space)
    learner.fit(*maze.walk(3000, 0)[:3])
    learner.save(tmp_path / "map.npz")
    env = gym.make("POMDP-v0", model=str(tmp_path / "map.npz"), max_steps=None)
    assert (env.observation_space, env.metadata["n_states"]) == (maze.observation_space, 9)
    assert learner.score(*env.walk(3000, 1)[:3]) == pytest.approx(learner.score(*maze.walk(3000, 1)[:3]), abs=0.15)
