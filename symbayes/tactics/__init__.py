"""Untrusted proof search. Tactics only propose steps; the kernel checks each one."""
