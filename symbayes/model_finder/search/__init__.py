"""The counterexample search: scheduling, evaluation of relations, validation and shrinking."""
