"""Reads columns of CSV, Parquet, Arrow and JSON files with duckdb. This needs the `cli` extra."""
