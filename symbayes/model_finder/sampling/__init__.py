"""Model construction: domains, value generation, constraint solving and uninterpreted functions."""
