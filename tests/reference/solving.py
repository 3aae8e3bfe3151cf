"""Values of small POMDPs with one symbol, by brute force over histories."""

import numpy as np


class Dense:
    """`moves[a, s, j]` is the chance of going on in j, and `shows[a, j, o]` that of o there. `shows[-1]` starts."""

    def __init__(self, pomdp, discount=None):
        n, n_actions = pomdp.n_states, pomdp.actions.n
        self.discount, self.start = pomdp.discount if discount is None else discount, pomdp.start
        self.moves, self.rewards = np.full((n_actions, n, n), pomdp.leap / n), np.zeros((n_actions, n))
        for action in range(n_actions):
            for state, target, reward, ended, chance in zip(*pomdp.outcomes_by_code(action), strict=True):
                self.rewards[action, state] += (1 - pomdp.leap) * chance * reward
                self.moves[action, state, target] += (1 - pomdp.leap) * chance * (not ended)
        block = pomdp.blocks["categorical"]
        self.shows = np.array([block.after(action).toarray() for action in (*range(n_actions), -1)])

    def first_beliefs(self):
        """Return P(observation, state)."""
        return self.shows[-1].T * self.start

    def branches(self, beliefs, actions):
        """Return P(history, observation, state), given P(history, state)."""
        return np.einsum("hs,hsj,hjo->hoj", beliefs, self.moves[actions], self.shows[actions])

    def best_value(self, depth):
        """Search the whole tree of actions and observations."""

        def values(beliefs, depth):
            each = beliefs @ self.rewards.T
            for action in range(len(self.moves) if depth > 1 else 0):
                later = self.branches(beliefs, np.full(len(beliefs), action))
                later = values(later.reshape(-1, len(self.start)), depth - 1).reshape(len(beliefs), -1)
                each[:, action] += self.discount * later.sum(axis=1)
            return each.max(axis=1)

        return values(self.first_beliefs(), depth).sum()

    def action_values(self):
        """Return Q (actions, states) for an agent that sees the state."""
        q = np.zeros_like(self.rewards)
        for _ in range(2000):
            q = self.rewards + self.discount * self.moves @ q.max(axis=0)
        return q

    def value_of(self, choose, depth):
        """Sum over all histories. `choose(histories, beliefs)` gets their observations, and returns actions."""
        beliefs, total, n_symbols = self.first_beliefs(), 0.0, self.shows.shape[2]
        histories = np.arange(n_symbols)[:, None]
        for step in range(depth):
            possible = beliefs.sum(axis=1) > 0
            if not possible.any():
                break
            histories, beliefs = histories[possible], beliefs[possible]
            actions = choose(histories, beliefs)
            total += self.discount**step * (beliefs * self.rewards[actions]).sum()
            beliefs = self.branches(beliefs, actions).reshape(-1, len(self.start))
            histories = np.column_stack(
                (histories.repeat(n_symbols, axis=0), np.tile(range(n_symbols), len(histories)))
            )
        return total

    def qmdp_value(self, depth):
        q = self.action_values()
        return self.value_of(lambda _, beliefs: (beliefs @ q.T).argmax(axis=1), depth)

    def policy_value(self, policy, depth):
        def choose(histories, _):
            state = None
            for observations in histories.T:
                actions, state = policy.predict(observations, state)
            return actions

        return self.value_of(choose, depth)
