"""Reads columns of CSV, Parquet and JSON files with duckdb. This needs the `cli` extra."""
