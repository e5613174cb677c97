"""Array type aliases, numba compilation helpers, and a base class for dataclasses of arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from sim.source_hash import CORE_PACKAGES, compute_source_hash

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
RngStates = NDArray[np.uint64]

NO_ITEM = -1
"""The value that pads a row of item indices."""


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop over arrays with numba, and cache it on disk for this source version."""
    compiler = partial(numba.njit, error_model="numpy", nogil=True)
    return cast("Function", _compile_with_cache(compiler, function))


def compile_ufunc(signature: str, function: Callable[..., Any]) -> np.ufunc:
    """Compile a scalar `function` to a ufunc, cached as in `compile_kernel`."""
    compiler = partial(numba.vectorize, [signature])
    return cast("np.ufunc", _compile_with_cache(compiler, function).ufunc)


def _compile_with_cache(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    # numba names its cache file after __qualname__, and does not detect edits to constants or
    # functions that a kernel imports from other files. The hash invalidates the cache for those.
    function.__qualname__ += f"_{compute_source_hash(*CORE_PACKAGES)}"
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # numba found no writable cache directory.
        return compiler()(function)


@register_jitable
def make_sort_key(score: Any, index: Any) -> Any:
    """Pack `score` and `index` into an int64 that sorts by descending score, then by index.

    The index is in the low 32 bits, so `np.uint32(key)` recovers it.
    """
    bits = np.float32(score + np.float32(0)).view(np.int32)  # Adding 0 turns -0.0 into 0.0.
    ascending_bits = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return (~ascending_bits << 32) | index


def make_contiguous(*arrays: np.ndarray) -> list[np.ndarray]:
    """Return `arrays` in C order, so that numba compiles a kernel for only one memory layout."""
    return [np.ascontiguousarray(array) for array in arrays]


@dataclass(frozen=True)
class RowBatch:
    """The base class of dataclasses whose fields are arrays with the same first axis.

    `len(batch)` is the number of rows, and `batch[index]` selects rows from every field.
    """

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, index: Ints | Bools | slice) -> Self:
        return type(self)(**{name: column[index] for name, column in vars(self).items()})

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return the rows of all `batches`, in order. There must be at least one batch."""
        columns = {
            name: np.concatenate([vars(batch)[name] for batch in batches])
            for name in vars(batches[0])
        }
        return cls(**columns)
