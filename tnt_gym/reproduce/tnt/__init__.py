"""The TNT paper's tables and figure."""
