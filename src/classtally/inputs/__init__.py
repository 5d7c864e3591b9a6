"""Any array in, one checked batch out."""
