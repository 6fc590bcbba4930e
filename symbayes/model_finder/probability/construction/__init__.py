"""Construction of a probability space with generic supports and weights that satisfy the assumptions."""
