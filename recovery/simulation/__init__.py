"""Callers whose chances of being understood are known, so that a policy can be measured against the truth."""
