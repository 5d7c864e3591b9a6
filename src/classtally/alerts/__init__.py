"""Noticing that a model has got worse: `Watch`, and the alerts that it gives."""
