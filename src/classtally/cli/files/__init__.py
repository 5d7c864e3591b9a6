"""Prediction files as batches of named columns. This part needs the `cli` extra."""
