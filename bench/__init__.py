"""classtally beside its peers. Run `make bench`, or `python -m bench --help`."""
