"""For people who have all their rows: `evaluate`, and `scorer` for scikit-learn."""
