"""Convert typed results to DataFrames and CSV."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args, get_origin

import pandas as pd
from pydantic import BaseModel

from cygnet.ingestion.formulas import escape_formula

_DTYPE_BY_ANNOTATION: dict[Any, Any] = {int: int, bool: bool, float: float, float | None: float}


def flatten_to_frame(model: type[BaseModel], rows: Sequence[BaseModel]) -> pd.DataFrame:
    """Return one column for each field, and for each nested field: `lift`, `lift_low` and so on.

    Fields that hold a dict or a tuple are skipped.
    """
    return pd.DataFrame(dict(_iter_columns(model, rows, "")))


def flatten_by_arm(
    model: type[BaseModel], rows_by_arm: Mapping[str, Sequence[BaseModel]]
) -> pd.DataFrame:
    """Return the flattened rows of all arms in one frame, whose first column is `arm`."""
    frames = {arm: flatten_to_frame(model, rows) for arm, rows in rows_by_arm.items()}
    return pd.concat(frames, names=["arm"]).droplevel(-1).reset_index()


def encode_csv(frame: pd.DataFrame) -> bytes:
    """Return CSV for a spreadsheet: UTF-8 with a byte-order mark, and formulas escaped."""
    return frame.astype(object).map(escape_formula).to_csv(index=False).encode("utf-8-sig")


def _iter_columns(
    model: type[BaseModel], rows: Sequence[BaseModel | None], prefix: str
) -> Iterator[tuple[str, pd.Series]]:
    for name, field in model.model_fields.items():
        if get_origin(field.annotation) in (dict, tuple):
            continue
        values = [None if row is None else getattr(row, name) for row in rows]
        if nested_model := _find_model_class(field.annotation):
            yield from _iter_columns(nested_model, values, f"{prefix}{name}_")
        else:
            dtype = _DTYPE_BY_ANNOTATION.get(field.annotation)
            column = prefix[:-1] if prefix and name == "value" else prefix + name
            yield column, pd.Series(values, dtype=dtype if dtype is float or all(rows) else None)


def _find_model_class(annotation: Any) -> type[BaseModel] | None:
    for candidate in (annotation, *get_args(annotation)):
        if isinstance(candidate, type) and issubclass(candidate, BaseModel):
            return candidate
    return None
