"""The transfer paper's figures."""
