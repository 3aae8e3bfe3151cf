"""How good a map is: on steps that it has not learned from, beside simple models of the same steps."""
