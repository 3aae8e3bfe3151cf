"""What users import to measure agents and maps: scoring, comparisons, trials and plugins."""
