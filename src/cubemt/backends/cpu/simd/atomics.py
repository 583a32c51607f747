"""Atomic operations on the elements of an int64 array, for use inside kernels."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cubemt.backends.cpu.simd.vec import I64, Typed, call


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [values[1]])


def _update(operation: str, array: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = _element(context, builder, signature, values)
        return builder.atomic_rmw(operation, element, values[2], "seq_cst")

    return types.int64(array, types.int64, types.int64), generate


@intrinsic
def fetch_add(_: Any, array: Any, index: Any, amount: Any) -> Typed:
    """Add to an element, and return what it was."""
    return _update("add", array)


@intrinsic
def exchange(_: Any, array: Any, index: Any, value: Any) -> Typed:
    """Replace an element, and return what it was."""
    return _update("xchg", array)


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = _element(context, builder, signature, values)
        return builder.load_atomic(element, "acquire", 8, typ=I64)

    return types.int64(array, types.int64), generate


@intrinsic
def pause(_: Any) -> Typed:
    """Tell the processor that this is a waiting loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), generate
