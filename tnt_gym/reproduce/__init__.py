"""One folder for each claim: its settings, trials, page and figures."""
