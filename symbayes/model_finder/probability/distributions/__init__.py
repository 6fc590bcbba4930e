"""The distribution of one variable at numeric parameter values, and exact quadrature rules for polynomials."""
