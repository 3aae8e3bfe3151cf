"""The lattice networks in plain, dense NumPy, written from the paper's equations. `m[a, i, j]` leads from j to i."""

import numpy as np

TABLE_1 = {
    "spatial_rate": (0.9, 0.001, 10),
    "spatial_width": (1.75, 0.75, 10),
    "spatial_cutoff": (2.1, 1.0, 10),
    "temporal_rate": (0.25, 0.001, 10),
    "temporal_width": (2.33, 0.75, 10),
    "temporal_cutoff": (0.5, 0.5, np.inf),
}


class Reference:
    def __init__(self, prototypes, lattice, n_maps, **settings):
        self.s = {**TABLE_1, "matching": "euclidean", "youthening": 0, "mexican_hat": 0, **settings}
        n = len(prototypes)
        self.w = prototypes.copy()
        self.m = np.full((n_maps, n, n), float(self.s.get("initial_weight", 0)))
        self.places = np.array([(r, c) for r in range(lattice[0]) for c in range(lattice[1])])
        self.spatial_ages, self.temporal_ages = np.zeros(n), np.zeros((n_maps, n))
        self.steps = 0
        self.y = self.winner = None

    def decayed(self, name, age):
        initial, final, pace = self.s[name]
        return (initial - final) * np.exp(-age / pace) + final  # Eq. 12

    def neighbourhood(self, kind, age):
        d = np.linalg.norm(self.places - self.places[self.winner], axis=1)
        width = self.decayed(f"{kind}_width", age)
        return np.where(
            d <= self.decayed(f"{kind}_cutoff", age), np.exp(-(d**2) / (2 * width**2)), 0
        ), d / width  # Eq. 4

    def step(self, x, action, learn=True):
        """`action` led to `x`, and is None at the start of an episode."""
        s, eta, previous = self.s, self.s["eta"], self.winner
        a = None if action is None or not len(self.m) else action % len(self.m)
        if s["matching"] == "dot":
            x = x / np.linalg.norm(x)
            similarity = self.w @ x
            distance = 1 - similarity
        else:
            distance = np.linalg.norm(x - self.w, axis=1)
            similarity = np.sqrt(len(x)) - distance  # Eq. 1
        temporal = None if a is None else self.m[a] @ self.y  # Eqs. 2 and 9
        if s["activation"] == "additive":
            y = eta * similarity + (1 - eta) * (0 if a is None else temporal)  # Eq. 3
        else:
            y = np.exp(-eta * distance) * (1 if a is None else temporal)  # Eq. 10
        self.winner = int(y.argmax())
        if s["normalization"] == "softmax":
            y = np.exp((y - y.max()) / self.decayed("temperature", self.steps))
        self.y = y / {"max": abs(y).max(), "length": np.linalg.norm(y), "softmax": y.sum()}[s["normalization"]]
        if learn:
            self.steps += 1
            self.learn_prototypes(x, distance)
            if a is not None:
                self.learn_map(a, previous)
        return self.winner

    def learn_prototypes(self, x, distance):
        age = self.spatial_ages[self.winner]
        c, widths_away = self.neighbourhood("spatial", age)
        depth = self.s["mexican_hat"] * (1 - np.exp(-age / self.s["spatial_width"][2]))
        h = self.decayed("spatial_rate", self.spatial_ages) * c * (1 - depth * widths_away**2)
        fading = (h < 0) & (distance > distance[self.winner])
        h[fading] *= (distance[self.winner] / distance[fading]) ** 2
        if self.s["matching"] == "dot":
            self.w += h[:, None] * x
            self.w /= np.linalg.norm(self.w, axis=1, keepdims=True)
        else:
            self.w += h[:, None] * (x - self.w)  # Eq. 5
        self.spatial_ages = np.maximum(self.spatial_ages + abs(h) - self.s["youthening"], 0)  # Eq. 11

    def learn_map(self, a, previous):
        m, ages = self.m[a], self.temporal_ages[a]
        c = self.neighbourhood("temporal", ages[self.winner])[0][:, None]
        rate = self.decayed("temporal_rate", ages)[:, None]
        from_previous = np.arange(len(m)) == previous
        change = from_previous * rate * c * (1 - m)  # Eq. 6
        change -= ~from_previous * rate * c * m  # Eq. 7
        if self.s["hebbian_rules"] == 3:
            change -= from_previous * rate * (1 - c) * m  # Eq. 8
        m += change
        ages[:] = np.maximum(ages + (rate * c)[:, 0] - self.s["youthening"], 0)  # Eq. 11


def forward_backward(prototypes, m, eta, observations, actions, starts):
    """The likeliest node of each step under the weights `m` and the likelihood of Eq. 10."""
    likelihood = np.exp(-eta * np.linalg.norm(observations[:, None] - prototypes, axis=2))
    forward, backward = likelihood.copy(), np.ones_like(likelihood)
    for t in range(1, len(observations)):
        if not starts[t]:
            forward[t] *= m[actions[t - 1]] @ forward[t - 1]
            forward[t] /= forward[t].sum()
    for t in reversed(range(len(observations) - 1)):
        if not starts[t + 1]:
            backward[t] = m[actions[t]].T @ (likelihood[t + 1] * backward[t + 1])
            backward[t] /= backward[t].sum()
    return (forward * backward).argmax(axis=1)
