"""Teach a model a step at a time, as a wrapper would."""

from tnt_gym import Recording
from tnt_gym.model.reading import read_steps


def encoded(model, *fields):
    """Return the rows of a recording, and the code of the action that led to each."""
    return read_steps(Recording(*fields), model.observations, model.actions)[:2]


def teach(model, rows, actions):
    tracker = model.tracker()
    for row, action in zip(rows, actions.tolist(), strict=True):
        tracker.step(row, action, True)
    return model
