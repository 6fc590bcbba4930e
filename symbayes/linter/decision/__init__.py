"""Determine the status of each relation, and whether a falsified one gets a diagnostic."""
