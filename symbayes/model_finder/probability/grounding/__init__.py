"""The random variables at one choice of sizes: tabular variables, declared distributions and their dependencies."""
