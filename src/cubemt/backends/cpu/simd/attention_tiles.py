"""The innermost loops of dot-product attention, emitted as LLVM code for one shape of heads.

Heads lie across a vector's lanes, 16 to a block, so that one key's scores are one vector.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cubemt.backends.cpu.simd.compiler import INSTRUCTIONS
from cubemt.backends.cpu.simd.vec import (
    CACHE_LINE,
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    LANES,
    Emitter,
    Typed,
    broadcast,
    call,
    shuffle,
    vector,
)

INTEGERS = ir.VectorType(I32, LANES)
_SUMS_IN_REGISTERS = 16 if INSTRUCTIONS == "avx512-vnni" else 4


@dataclass(frozen=True)
class HeadShape:
    """The layout of a KV cache row: int8 keys and then values, head by head, and then a float32
    scale for each of those heads."""

    heads: int
    size: int

    @property
    def span(self) -> int:
        """A head's size with its padding."""
        return self.size + -self.size % (2 * LANES)

    @property
    def row_bytes(self) -> int:
        used = 2 * self.heads * (self.span + 4)
        return used + -used % CACHE_LINE


def _pair_sums(builder: Any, first: Any, second: Any) -> Any:
    """Add neighbouring lanes of two vectors laid end to end."""
    evens, odds = ([*range(start, 2 * LANES, 2)] for start in (0, 1))
    return builder.add(
        shuffle(builder, first, second, evens), shuffle(builder, first, second, odds)
    )


def totals(builder: Any, sums: list[Any]) -> Any:
    """Add up each of at most 16 integer vectors, into one vector of floats."""
    for _ in range(4):  # each round halves the lanes that one of them takes
        sums = sums + [INTEGERS(None)] * (len(sums) % 2)
        sums = [_pair_sums(builder, *sums[at : at + 2]) for at in range(0, len(sums), 2)]
    return builder.sitofp(sums[0], FLOATS)


def int16_products(code: Emitter, query: Any, key: Any, span: int) -> Any:
    """Multiply an int16 query by an int8 key: 16 partial sums."""
    builder = code.builder
    wide = ir.VectorType(I32, 2 * LANES)
    sums = INTEGERS(None)
    for at in range(0, span, 2 * LANES):
        left = code.load(ir.VectorType(I16, 2 * LANES), code.address(query, 2 * at))
        right = code.load(ir.VectorType(I8, 2 * LANES), code.address(key, at))
        if INSTRUCTIONS == "avx512-vnni":
            right = builder.sext(right, left.type)
            pairs = call(builder, "llvm.x86.avx512.pmaddw.d.512", INTEGERS, left, right)
        else:
            products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
            halves = (
                shuffle(builder, products, products, [*range(n, 2 * LANES, 2)]) for n in (0, 1)
            )
            pairs = builder.add(*halves)
        sums = builder.add(sums, pairs)
    return sums


def _each_block(code: Emitter, shape: HeadShape, first_head: Any) -> Iterator[tuple[int, int]]:
    """Yield each block's first head and size, inside a branch taken for that block alone."""
    for first in range(0, shape.heads, LANES):
        with code.builder.if_then(code.builder.icmp_signed("==", first_head, I64(first))):
            yield first, min(LANES, shape.heads - first)


def _for_shape(
    emit: Callable[..., Any], heads: Any, size: Any, arguments: int, result: Any
) -> Typed:
    """Type a function of a shape known when compiling, and of more int64 arguments."""
    shape = HeadShape(heads.literal_value, size.literal_value)
    return Emitter.intrinsic(
        lambda code, _, __, *rest: emit(code, shape, *rest), 2 + arguments, result
    )


@intrinsic(prefer_literal=True)
def key_products(_: Any, heads: Any, size: Any, query: Any, row: Any, first_head: Any) -> Typed:
    """The dot products of a query with a KV cache row's key, for one block of heads."""

    def emit(code: Emitter, shape: HeadShape, query: Any, row: Any, first_head: Any) -> Any:
        builder = code.builder
        span = shape.span
        result = cgutils.alloca_once_value(builder, FLOATS(None))
        for first, count in _each_block(code, shape, first_head):
            products = [
                int16_products(
                    code, code.address(query, 2 * head * span), code.address(row, head * span), span
                )
                for head in range(first, first + count)
            ]
            builder.store(totals(builder, products), result)
        return builder.load(result)

    return _for_shape(emit, heads, size, 3, vector)


@intrinsic(prefer_literal=True)
def value_sums(
    _: Any,
    heads: Any,
    size: Any,
    kv_cache: Any,
    nodes: Any,
    count: Any,
    weights: Any,
    first_head: Any,
    out: Any,
) -> Typed:
    """Sum the values at `nodes` by `weights`, [count, 16], for one block of heads."""

    def emit(
        code: Emitter,
        shape: HeadShape,
        kv_cache: Any,
        nodes: Any,
        count: Any,
        weights: Any,
        first_head: Any,
        out: Any,
    ) -> None:
        builder = code.builder
        for first, heads in _each_block(code, shape, first_head):
            parts = [
                (head, at)
                for head in range(first, first + heads)
                for at in range(0, shape.size, LANES)
            ]
            for start in range(0, len(parts), _SUMS_IN_REGISTERS):
                group = parts[start : start + _SUMS_IN_REGISTERS]
                slots = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in group]
                with cgutils.for_range(builder, count) as loop:
                    node = code.load(I64, code.address(nodes, loop.index, 8))
                    row = code.address(kv_cache, node, shape.row_bytes)
                    key_weights = code.address(weights, loop.index, 4 * LANES)
                    for slot, (head, at) in zip(slots, group, strict=True):
                        weight = code.load(
                            ir.FloatType(), code.address(key_weights, head - first, 4)
                        )
                        place = code.address(row, (shape.heads + head) * shape.span + at)
                        value = builder.sitofp(code.load(ir.VectorType(I8, LANES), place), FLOATS)
                        terms = (value, broadcast(builder, weight), builder.load(slot))
                        builder.store(call(builder, "llvm.fmuladd.v16f32", FLOATS, *terms), slot)
                for slot, (head, at) in zip(slots, group, strict=True):
                    total = builder.load(slot)
                    kept = shuffle(builder, total, total, [*range(min(LANES, shape.size - at))])
                    code.store(kept, code.address(out, head * shape.size + at, 4))

    return _for_shape(emit, heads, size, 6, types.void)
