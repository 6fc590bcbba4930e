"""The theories, each of which defines the semantics of some operators and kinds of atom, and their algorithms."""
