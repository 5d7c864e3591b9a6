"""SQL for scores that are stored as one list a row: typed, as text, or as Spark ML vectors."""

import re

from classtally.cli.files.query import FLOAT16, TEXT, FileQuery

_VECTOR = re.compile(r'STRUCT\("?type"? \w+, "?size"? \w+, indices \w+\[], "?values"? \w+\[]\)')
_VECTOR_IN_JSON = """'{"size": "BIGINT", "indices": "BIGINT[]", "values": "DOUBLE[]"}'"""


class ListColumn:
    """A column of lists. `sample` is its first cell, if it is text."""

    def __init__(self, query: FileQuery, name: str, sample: str) -> None:
        self._query, column, stored = query, query.column(name), query.type(name)
        self._kind = "FLOAT" if stored in ("FLOAT[]", f"{FLOAT16}[]") else "DOUBLE"
        self._is_vector = bool(_VECTOR.fullmatch(stored)) or sample.startswith("{")
        if stored == TEXT and self._is_vector:
            column = f"try(json_transform({column}, {_VECTOR_IN_JSON}))"
        elif stored == TEXT and "np." in sample:  # a list of NumPy's numbers, as Python prints it
            column = rf"regexp_replace({column}, 'np\.\w+\(([^)]*)\)', '\1', 'g')"
        elif stored == TEXT and "," not in sample:  # NumPy puts only spaces between the numbers.
            column = rf"regexp_replace({column}, '([^\s,\[])\s+', '\1,', 'g').replace(',]', ']')"
        self._column = column if self._is_vector else f"try_cast({column} AS {self._kind}[])"

    @classmethod
    def find(cls, query: FileQuery, name: str, sample: str) -> ListColumn | None:
        stored = query.type(name)
        is_typed = stored.endswith("]") and stored.count("[") == 1
        is_vector = _VECTOR.fullmatch(stored) or re.match(r'{\s*"type"\s*:.*"values"', sample)
        return cls(query, name, sample) if is_typed or is_vector or sample[:1] == "[" else None

    def first_length(self) -> int | None:
        """The length of the first list that is not empty."""
        length = f"len({self._column})"
        if self._is_vector:
            length = f"coalesce(({self._column}).size, len(({self._column}).values))"
        found: int | None = self._query.first(f"nullif({length}, 0)")
        return found

    def sql(self, length: int) -> str:
        """Lists of just this length, with NaN for whatever is no number or of another length."""
        values, nan = self._column, f"'nan'::{self._kind}"
        if self._is_vector:
            size, indices, stored = (f"({values}).{each}" for each in ("size", "indices", "values"))
            at = f"list_position({indices}, place)"
            entry = f"CASE WHEN {at} IS NULL THEN 0 ELSE {stored}[{at}] END"
            fits = f"{size} = {length} AND coalesce(list_max({indices}), 0) < {length}"
            values = (
                f"CASE WHEN {indices} IS NULL THEN {stored} "
                f"WHEN {fits} THEN list_transform(range({length}), lambda place: {entry}) END"
            )
        whole = f"list_transform({values}, lambda score: coalesce(score, {nan}))"
        return f"CASE WHEN len({values}) = {length} THEN {whole} ELSE repeat([{nan}], {length}) END"
