"""Reading the arguments of `update`: any kind of array goes in, and one checked `Batch` comes out.

Start at `reader`, which does every check and words every error. `row_buffer` is a faster way in for
plain batches, and hands anything else back to it.
"""
