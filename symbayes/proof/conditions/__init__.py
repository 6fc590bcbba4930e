"""Trusted decision procedures for side conditions: definedness, convergence, convexity and supports."""
