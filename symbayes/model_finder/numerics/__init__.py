"""Numerical methods: quadrature, series, limits, roots and optima."""
