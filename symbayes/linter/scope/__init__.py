"""Collect the facts that a document states, and select those that are premises of each relation."""
