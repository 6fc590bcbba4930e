"""Tactics that derive the stationarity equations of an objective and solve them."""
