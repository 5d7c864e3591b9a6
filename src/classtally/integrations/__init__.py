"""Training loops and distributed engines. Each module needs the extra of the same name."""
