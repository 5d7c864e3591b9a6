"""Pure functions: counts or a histogram in, numbers out."""
