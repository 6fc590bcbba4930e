"""Evaluation of each E and P as a `Query`, by summing over tables and integrating over distributions."""
