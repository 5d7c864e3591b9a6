"""The `classtally` command."""
