"""Short lists that are kept in order."""

from typing import Any

from numpy.typing import NDArray

from cubemt.backends.cpu.simd.compiler import routine
from cubemt.models.layout import Indices


@routine
def insert_sorted(ids: Indices, scores: NDArray[Any], row: int, new_id: int, score: float) -> None:
    """Put an id in a row's list, best first, if it belongs there. The earlier one wins a tie."""
    at = ids.shape[1] - 1
    if score > scores[row, at]:
        while at and score > scores[row, at - 1]:
            ids[row, at] = ids[row, at - 1]
            scores[row, at] = scores[row, at - 1]
            at -= 1
        ids[row, at] = new_id
        scores[row, at] = score
