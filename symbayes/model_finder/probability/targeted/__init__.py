"""Degenerate joint distributions, which only the targeted phase of the counterexample search uses."""
