"""Continuous worlds: PPO on `output="state"` against raw and stacked observations, and the planner."""
