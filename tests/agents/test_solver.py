import copy
import itertools
import pickle
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from reference.solving import Dense
from scipy.stats import binom, norm

from tnt_agents import solve
from tnt_agents.planner.solvers import SOLVERS, Budget, point_based, solve_within
from tnt_gym import POMDP
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical, Gaussian, NoisySymbols
from tnt_gym.reproduce.solver.playing import play

LISTEN = 0


def quickly(pomdp, discount=None, work=3e7, only=None):
    return solve_within(pomdp, discount, Budget(work=work), {only: SOLVERS[only]} if only else SOLVERS)


def outcomes_of(moves, rewards, endings):
    """Each is (actions, states, next states), or broadcasts to that."""
    moves, rewards, endings = np.broadcast_arrays(moves, rewards, endings)
    each = zip(map(np.nonzero, moves), moves, rewards, endings, strict=True)
    return [Outcomes(*at, reward[at], ending[at].astype(bool), move[at]) for at, move, reward, ending in each]


def random_pomdp(seed, discount):
    """Two actions and two symbols. The first symbol may tell something, and so may a step that ends nothing."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 7))
    moves = rng.dirichlet(np.full(n, 0.2), (2, n))
    rewards, endings = rng.normal(rng.normal(), 1, (2, n, 1)), rng.random((2, n, n)) < 0.25 * (seed % 2)
    return POMDP(
        spaces.Discrete(2),
        spaces.Discrete(2),
        outcomes=outcomes_of(moves, rewards, endings),
        start=rng.dirichlet(np.ones(n)),
        emissions={"categorical": Categorical(list(rng.dirichlet([0.5, 0.5], (3 if seed % 3 else 1, n))))},
        discount=discount,
        leap=0.05 * (seed % 4 == 0),
    )


def tiger(observation_space=None, emissions=None, action_space=None, scale=1.0, discount=0.95, ends=False):
    """Kaelbling, Littman and Cassandra's, in which a door leads to a new tiger unless it `ends` the episode."""
    moves, heard = [np.eye(2), *[np.full((2, 2), 0.5)] * 2], [[[0.85, 0.15], [0.15, 0.85]], *[np.full((2, 2), 0.5)] * 3]
    rewards = scale * np.array([[-1.0, -1.0], [-100.0, 10.0], [10.0, -100.0]])[:, :, None]
    return POMDP(
        observation_space or spaces.Discrete(2),
        action_space or spaces.Discrete(3),
        outcomes=outcomes_of(np.array(moves), rewards, np.array([False, ends, ends])[:, None, None]),
        start=[0.5, 0.5],
        emissions=emissions or {"categorical": Categorical(heard)},
        discount=discount,
    )


def best_tiger_value(discount):
    """Listen until one side leads by k growls, for the best k. The lead is a random walk, counted for the true side."""
    values = []
    for k in range(1, 8):
        walk, rewards = 0.85 * np.eye(2 * k + 1, k=1) + 0.15 * np.eye(2 * k + 1, k=-1), np.full(2 * k + 1, -1.0)
        walk[[0, -1]], rewards[[0, -1]] = np.arange(2 * k + 1) == k, (-100.0, 10.0)
        values.append(np.linalg.solve(np.eye(2 * k + 1) - discount * walk, rewards)[k])
    return max(values)


def corridor(length, noise=0.0, slip=0.0, leap=0.0):
    """Two doors at one end, and at the other a sign that tells which pays. Each door leads back to the second cell."""
    n = 2 * length
    moves, rewards, shows = np.zeros((4, n, n)), np.zeros((4, n, 1)), np.zeros((n, 4))
    start = 0.5 * (np.arange(n) % length == 1)
    for side, cell in itertools.product(range(2), range(length)):
        state = side * length + cell
        for action, way in enumerate((-1, 1)):
            moves[action, state, side * length + np.clip(cell + way, 0, length - 1)] += 1 - slip
            moves[action, state, state] += slip
            moves[2 + action, state] = start if cell == 0 else np.arange(n) == state
            rewards[2 + action, state] = (1 if action == side else -3) * (cell == 0)
        shows[state, 2 + side if cell == length - 1 else min(cell, 1)] = 1
    return POMDP(
        spaces.Discrete(4),
        spaces.Discrete(4),
        outcomes=outcomes_of(moves, rewards, False),
        start=start,
        emissions={"categorical": Categorical((1 - noise) * shows + noise / 4)},
        discount=0.98,
        leap=leap,
    )


def mean_and_error(returns):
    return returns.mean(), returns.std() / len(returns) ** 0.5


@pytest.mark.parametrize("seed", range(12))
def test_the_value_is_the_best_and_the_policy_gets_it(seed):
    pomdp = random_pomdp(seed, 0.3)
    dense, policy = Dense(pomdp), quickly(pomdp)
    tail = np.abs(dense.rewards).max() * 0.3**8 / 0.7
    assert policy.value == pytest.approx(dense.best_value(8), abs=tail + 1e-4)
    assert dense.policy_value(policy, 12) >= policy.value - 1e-5


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("work", [1, 3e7])
def test_the_value_is_a_lower_bound_however_soon_the_search_ends(seed, work):
    pomdp = random_pomdp(100 + seed, 0.55)
    dense, policy = Dense(pomdp), quickly(pomdp, work=work)
    played, tail = dense.policy_value(policy, 13), np.abs(dense.rewards).max() * 0.55**13 / 0.45
    assert policy.value <= played + tail
    assert work == 1 or played >= dense.qmdp_value(13) - tail


@pytest.mark.parametrize("seed", range(4))
def test_qmdp_alone_is_the_textbook_rule_with_a_tight_lower_limit(seed):
    pomdp = random_pomdp(seed, 0.4)
    dense, policy = Dense(pomdp), quickly(pomdp, work=1e8, only="qmdp")
    assert dense.policy_value(policy, 12) == pytest.approx(exact := dense.qmdp_value(12), abs=1e-6)
    assert exact - 0.02 < policy.value <= exact + 1e-4


@pytest.mark.parametrize(("discount", "scale"), [(0.95, 1.0), (0.995, 1.0), (0.95, 1e-20), (0.95, 1e25), (0.0, 1.0)])
def test_tiger_has_its_known_value(discount, scale):
    value, best = solve(tiger(scale=scale), discount=discount).value / scale, best_tiger_value(discount)
    assert best - 0.002 * abs(best) < value <= best


def test_the_policy_goes_the_long_way_round_to_a_sign():
    pomdp, lap = corridor(10), 8 + 9 + 1
    assert solve(pomdp).value == pytest.approx(0.98 ** (lap - 1) / (1 - 0.98**lap), rel=1e-3)
    assert play(quickly(pomdp, only="qmdp"), 20, 0).mean() < 0.1


@pytest.mark.parametrize("settings", [{"noise": 0.1, "slip": 0.1}, {"leap": 0.01}])
def test_so_it_does_under_noise_and_its_bound_is_tight(settings):
    policy = quickly(corridor(10, **settings), work=2e8)
    mean, error = mean_and_error(play(policy, 400, 0))
    assert policy.value > 1.3 and policy.value == pytest.approx(mean, abs=3 * error + 0.02 * mean)


def test_the_bound_holds_when_pruning_is_ruthless_and_memory_runs_out(monkeypatch):
    monkeypatch.setattr(point_based, "RECENT", 0.0)
    monkeypatch.setattr(point_based, "MOST_BYTES", 40_000)
    policy = quickly(corridor(10, noise=0.1, slip=0.1), work=1e12, only="point-based")
    mean, error = mean_and_error(play(policy, 400, 0))
    assert 0.1 < policy.value < mean + 3 * error and policy._plans.values.nbytes < 50_000


def test_no_plan_claims_more_than_its_action_and_its_successors_give():
    """That is the whole proof of the bound. It is checked at random beliefs, less the values that regrets leave out."""
    pomdp = corridor(5, noise=0.2, slip=0.1, leap=0.01)
    policy, dense = quickly(pomdp, only="point-based"), Dense(pomdp)
    plans, seeing = policy._plans, dense.action_values().max(axis=0)
    best_first = (dense.first_beliefs() @ plans.values[policy._vectors.plans[: policy._vectors.count]].T).max(axis=1)
    vectors = seeing + plans.values * (policy.value - dense.start @ seeing) / best_first.sum()
    beliefs = np.random.default_rng(0).dirichlet(np.full(10, 0.1), 50)
    assert plans.count > policy._vectors.count
    for plan, action in enumerate(plans.actions):
        successors = vectors[plans.successors[plans.bounds[plan] : plans.bounds[plan + 1]]]
        later = (dense.branches(beliefs, np.full(50, action)) @ successors.T).max(axis=2).sum(axis=1)
        assert (beliefs @ vectors[plan] <= beliefs @ dense.rewards[action] + 0.98 * later + 1e-5).all()


def test_a_step_that_did_not_end_is_evidence():
    """Action 0 ends the episode in state 0 alone. Whoever is still there can bet on state 1."""
    rewards, endings = np.array([[0, 0], [-5, 1]])[:, :, None], np.array([[1, 0], [1, 1]])[:, :, None]
    outcomes, blind = outcomes_of(np.eye(2), rewards, endings), {"categorical": Categorical(np.ones((2, 1)))}
    pomdp = POMDP(spaces.Discrete(1), spaces.Discrete(2), outcomes=outcomes, start=[0.5, 0.5], emissions=blind)
    policy = solve(pomdp, discount=0.9)
    first, state = policy.predict(0)
    assert (first, policy.predict(0, state)[0]) == (0, 1) and policy.value == pytest.approx(0.45)


def test_a_terminal_state_is_worth_nothing():
    outcomes = outcomes_of(np.array([[[0.0, 1.0], [0.0, 1.0]]]), 1.0, False)
    shown = {"categorical": Categorical(np.eye(2))}
    pomdp = POMDP(spaces.Discrete(2), None, outcomes=outcomes, start=[1, 0], emissions=shown, terminal=[False, True])
    assert solve(pomdp, discount=0.9).value == pytest.approx(1.0)


def twin_of(likelihoods):
    """The tiger whose every step, the first too, shows a symbol with these chances (states, symbols)."""
    return tiger(spaces.Discrete(likelihoods.shape[1]), {"categorical": Categorical(likelihoods)}, ends=True)


def bins(means, deviation):
    return np.diff(norm.cdf(np.r_[-np.inf, np.linspace(-4, 4, 60), np.inf], np.array(means)[:, None], deviation))


def sensors():
    line, right = spaces.Box(-np.inf, np.inf, (1,), np.float64), np.array([[0.8, 0.2], [0.2, 0.8]])
    growl, bit = Gaussian([[-1.0], [1.0]], [[1.5**2]]), NoisySymbols([[0], [1]], [2], [0.2])
    both = (bins([-1, 1], 1.5)[:, :, None] * right[:, None]).reshape(2, -1)
    many = NoisySymbols([[0] * 24, [1] * 24], [2] * 24, [0.42] * 24)
    return {
        "numbers": (line, {"gaussian": growl}, bins([-1, 1], 1.5)),
        "symbols": (spaces.Discrete(2), {"symbols": bit}, right),
        "both": (spaces.Dict(a=line, b=spaces.Discrete(2)), {"gaussian": growl, "symbols": bit}, both),
        "too many symbols": (spaces.MultiBinary(24), {"symbols": many}, binom.pmf(range(25), 24, [[0.42], [0.58]])),
    }


@pytest.mark.parametrize("name", sensors())
def test_any_emissions_are_worth_as_much_as_a_symbol_that_tells_the_same(name):
    space, emissions, likelihoods = sensors()[name]
    policy, twin = quickly(tiger(space, emissions, ends=True), work=1e8), quickly(twin_of(likelihoods), work=1e8)
    mean, error = mean_and_error(play(policy, 10_000, 0))
    assert policy.value == pytest.approx(twin.value, abs=1e-3 if name == "symbols" else 0.3)
    assert mean == pytest.approx(twin.value, abs=3 * error + 0.1)


def test_a_large_map_gets_no_less_than_qmdp():
    pomdp = gym.make("NoisyMaze-20x20-v0").unwrapped.true_model()
    policy, baseline = quickly(pomdp, 0.98, work=2e8), quickly(pomdp, 0.98, work=2e8, only="qmdp")
    mean, error = mean_and_error(play(policy, 1000, 0))
    assert mean >= play(baseline, 1000, 0).mean() - error
    assert policy.value == pytest.approx(mean, abs=3 * error + 0.005)


def test_qmdp_is_kept_when_the_horizon_is_too_long_to_play_an_episode():
    """The state is seen and changes at random, and naming it pays. Only QMDP knows that at once."""
    outcomes, seen = outcomes_of(np.full((2, 2, 2), 0.5), np.eye(2)[:, :, None], False), Categorical(np.eye(2))
    space = spaces.Discrete(2)
    pomdp = POMDP(space, space, outcomes=outcomes, start=[0.5, 0.5], emissions={"categorical": seen})
    policy = quickly(pomdp, 1 - 1e-7, work=1e7)
    assert policy.solver == "qmdp" and list(policy.predict([0, 1])[0]) == [0, 1] and -np.inf < policy.value <= 1e7


def test_a_reward_far_beyond_the_horizon_still_shows_the_way():
    n = 400
    moves = np.array([np.eye(n)[np.clip(np.arange(n) + way, 0, n - 1)] for way in (-1, 1)])
    goal, seen = np.arange(n) == n - 1, {"categorical": Categorical(np.eye(n))}
    outcomes = outcomes_of(moves, 1.0 * goal, goal)
    pomdp = POMDP(spaces.Discrete(n), spaces.Discrete(2), outcomes=outcomes, start=np.eye(n)[0], emissions=seen)
    policy, state = solve(pomdp, discount=0.75), None
    assert policy.value == pytest.approx(0.75 ** (n - 2), rel=1e-3, abs=0)
    for cell in range(n - 1):
        action, state = policy.predict(cell, state)
        assert action == 1


def test_counted_work_gives_the_same_policy_and_reads_no_clock(monkeypatch):
    pomdp = corridor(6, noise=0.2, slip=0.1)
    first = quickly(pomdp)
    monkeypatch.setattr(time, "thread_time", itertools.count(0, 1000).__next__)
    second = quickly(pomdp)
    assert first.value == second.value and np.array_equal(first._plans.values, second._plans.values)


def test_seconds_are_read_from_the_clock(monkeypatch):
    monkeypatch.setattr(time, "thread_time", (clock := itertools.count(0, 0.01)).__next__)
    solve(corridor(10, noise=0.1, slip=0.1), seconds=2)
    assert 1.7 < next(clock) <= 2.05


def test_a_batch_acts_as_its_streams_would_alone():
    policy, rng = solve(tiger()), np.random.default_rng(0)
    observations, starts = rng.integers(2, size=(40, 5)), rng.random((40, 5)) < 0.1
    together, alone, taken = None, [None] * 5, set()
    for seen, flags in zip(observations, starts, strict=True):
        actions, together = policy.predict(seen, together, flags)
        for n in range(5):
            action, alone[n] = policy.predict(int(seen[n]), None if flags[n] else alone[n])
            assert action == actions[n]
        taken.update(actions)
    assert taken == {0, 1, 2}


def test_a_policy_and_its_state_can_be_pickled_and_copied():
    policy = solve(tiger())
    state = policy.predict(0, policy.predict(0)[1])[1]
    other = pickle.loads(pickle.dumps(policy))
    assert other.value == policy.value
    assert other.predict(0, pickle.loads(pickle.dumps(state)))[0] == 2
    assert other.predict(1, copy.deepcopy(state))[0] == LISTEN and policy.predict(0, state)[0] == 2


def test_the_policy_recovers_from_impossible_observations():
    model = corridor(4)
    shown = np.pad(model.blocks["categorical"].after(0).toarray(), ((0, 0), (0, 1)))
    outcomes, emissions = [model.outcomes(action) for action in range(4)], {"categorical": Categorical(shown)}
    pomdp = POMDP(spaces.Discrete(5), model.action_space, outcomes=outcomes, start=model.start, emissions=emissions)
    policy, state, actions = solve(pomdp, discount=0.9), None, []
    for observation in (4, 0, 4, 3, 1, 1, 0):  # no state shows 4, and none that an episode starts in shows 0
        action, state = policy.predict(observation, state)
        actions.append(action)
    assert actions[3:] == [0, 0, 0, 3]


@pytest.mark.parametrize("space", [spaces.Discrete(3, start=-5), spaces.Box(-2, 2, (1,)), spaces.MultiDiscrete([3, 1])])
def test_actions_are_those_of_the_space(space):
    policy = solve(pomdp := tiger(action_space=space))
    assert space.contains(action := policy.predict(0)[0]) and pomdp.actions.encode(action) == LISTEN
    assert np.array_equal(play(policy, 20, 0), play(solve(tiger()), 20, 0))


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        (tiger(discount=None), {}, "no discount, and solving needs one below 1"),
        (tiger(discount=1.0), {}, "is 1, and solving needs one below 1"),
        (tiger(), {"discount": 1}, "needs one below 1"),
        (tiger(), {"discount": 1.5}, "discount must be"),
        (tiger(), {"discount": np.nan}, "discount must be"),
        (tiger(), {"seconds": 0}, "seconds must be"),
        (tiger(), {"seconds": "1"}, "seconds must be"),
        ("tiger.pomdp", {}, "must be a POMDP"),
    ],
)
def test_bad_settings_are_named(model, settings, cause):
    with pytest.raises(ValueError, match=cause):
        solve(model, **settings)


def test_bad_input_to_predict_is_named_and_changes_nothing():
    policy = solve(tiger())
    state = policy.predict(0, policy.predict(0)[1])[1]
    for arguments, cause in [
        ((7, state), "observation"),
        (([0, 1], state), "state must be"),
        ((0, "state"), "state must be"),
        ((0, quickly(corridor(3)).predict(0)[1]), "state must be"),
        ((0, state, [True, True]), "episode_start has 2"),
        ((0, state, np.ma.array([True], mask=True)), "episode_start holds a masked value"),
    ]:
        with pytest.raises(ValueError, match=cause):
            policy.predict(*arguments)
    assert policy.predict(0, state)[0] == 2
