"""The planner on tasks that need memory, beside stacked PPO and RecurrentPPO."""
