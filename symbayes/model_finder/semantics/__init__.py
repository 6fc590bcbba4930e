"""Values, models and the evaluator of each operator."""
