"""The decision procedures, which prove statements from the normal forms of their sides."""
