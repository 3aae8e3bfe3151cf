"""The planner against informed policies and Stable-Baselines3."""
