"""Syntactic analysis of a problem, done once: its random variables, their distributions and the other assumptions."""
