"""Memory inside kernels: records on the stack, and arrays that are used by raw address."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cubemt.backends.cpu.simd.vec import Typed


@intrinsic
def stack_record(_: Any, dtype: Any) -> Typed:
    """A zeroed record of a structured dtype. It lives until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record = cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), zfill=True)
        record.align = 8
        return record

    return dtype.dtype(dtype), generate


@intrinsic
def keep_alive(_: Any, arrays: Any) -> Typed:
    """Count as a use of some arrays. Numba frees an array after its last use, and does not
    count uses of its raw address."""
    return types.void(arrays), lambda *_: None
