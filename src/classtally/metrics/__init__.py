"""What each metric is, and how it follows from a state.

`definition.py` has the `Metric` class, and `built_in/` has one instance of it for each of ours.
"""
