"""The lattice networks of Graziano, Koutník and Schmidhuber (2011). Equation numbers are those of that paper."""
