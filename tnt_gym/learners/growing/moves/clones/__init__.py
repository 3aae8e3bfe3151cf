"""The search for look-alike states that no single split reveals."""
