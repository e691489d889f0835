"""Adapters that only translate between a platform and the loop in `recovery.speech`."""
