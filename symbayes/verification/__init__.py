"""Verify claims, and find fixes and missing assumptions for refuted ones."""

from symbayes.verification.api import verify
from symbayes.verification.verdict import Status, Verdict
from symbayes.verification.verifier import build_verdict, verify_expr

__all__ = ["Status", "Verdict", "build_verdict", "verify", "verify_expr"]
