"""Copies columns of an Arrow (Feather) file to Parquet, so that both formats are read alike."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from classtally.cli.files.engine import explained
from classtally.cli.sources import Source

_FILE_MARK = b"ARROW1"  # The stream format, in which Hugging Face saves data sets, has none.


def copy_to_parquet(
    source: Source, target: str, choose: Callable[[Sequence[str]], list[int]]
) -> list[str]:
    """Copy the columns that `choose` picks by position from all the names, and give those names."""
    from pyarrow.parquet import ParquetWriter  # It is slow to import, and seldom needed.

    with explained(source.name), pa.OSFile(source.path) as file:
        is_stream = file.read(len(_FILE_MARK)) != _FILE_MARK
        file.seek(0)
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        chosen = choose(reader.schema.names)
        schema = pa.schema(_storable(reader.schema.field(at)) for at in chosen)
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with ParquetWriter(target, schema, **plain) as writer:
            for batch in batches:
                writer.write_batch(batch.select(chosen).cast(schema))
        return list(reader.schema.names)


def _storable(field: pa.Field) -> pa.Field:
    """The Parquet writer does not take Polars' categories, which are dictionaries of views."""
    if pa.types.is_dictionary(field.type) and str(field.type.value_type) == "string_view":
        return field.with_type(pa.dictionary(field.type.index_type, pa.large_string()))
    return field
