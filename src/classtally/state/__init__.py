"""What a tally keeps. Every piece is immutable: adding rows or merging gives a new one."""
