"""The wrapper on other envs and spaces."""
