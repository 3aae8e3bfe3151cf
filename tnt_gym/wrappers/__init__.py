"""Gymnasium wrappers that put a learner between an environment and an agent."""
