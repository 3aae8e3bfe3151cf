"""One module per command or claim: settings, run, plot."""
