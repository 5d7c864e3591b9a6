"""Reports and results: what a state says, and how it is shown."""
