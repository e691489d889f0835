"""Callers whose chances are known, so that a policy can be measured against the truth."""
