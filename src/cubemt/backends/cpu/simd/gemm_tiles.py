"""The innermost loops of the int8 product, emitted as LLVM code.

Activations are int8 in [-127, 127]. Dense weights are packed in panels of columns as
[panels, depth / 4, PANEL, 4], so that one instruction sums four products into each lane.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cubemt.backends.cpu.simd.compiler import INSTRUCTIONS
from cubemt.backends.cpu.simd.vec import (
    I8,
    I16,
    I32,
    I64,
    Emitter,
    Typed,
    broadcast,
    call,
    emit_prefetch,
    shuffle,
)

# A tile's sums fill most of the vector registers: 32 with AVX-512, and 16 otherwise.
_LANES, _VECTORS, TILE_ROWS = {
    "avx512-vnni": (16, 4, 6),
    "avx-vnni": (8, 2, 6),
}.get(INSTRUCTIONS, (8, 2, 4))
PANEL = _LANES * _VECTORS
# VNNI multiplies unsigned by signed bytes, so dense activations are stored with this added.
ZERO_POINT = 128 if INSTRUCTIONS.endswith("vnni") else 0
SPARSE_COLUMNS = 4 * _LANES * _VECTORS  # what one sparse pass holds in registers

_SUMS = ir.VectorType(I32, _LANES)
_BYTES = ir.VectorType(I8, 4 * _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)


class _Emitter(Emitter):
    """The steps that dense and sparse tiles share."""

    def four_bytes(self, address: Any) -> Any:
        repeated = broadcast(self.builder, self.load(I32, address), _LANES)
        return self.builder.bitcast(repeated, _BYTES)

    def accumulate(self, slot: Any, unsigned: Any, signed: Any) -> None:
        """Add four byte products to each lane of the sums in `slot`."""
        builder, sums = self.builder, self.builder.load(slot)
        if ZERO_POINT:
            words = (builder.bitcast(value, _SUMS) for value in (unsigned, signed))
            sums = call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _LANES}", _SUMS, sums, *words)
        else:  # two products of at most 127 × 127 cannot saturate 16 bits
            halves = ir.VectorType(I16, 2 * _LANES)
            pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, unsigned, signed)
            ones = halves([1] * halves.count)
            sums = builder.add(sums, call(builder, "llvm.x86.avx2.pmadd.wd", _SUMS, pairs, ones))
        builder.store(sums, slot)

    def with_sign(self, value: Any, sign: Any) -> Any:
        return call(self.builder, "llvm.x86.avx2.psign.b", _BYTES, value, sign)

    def interleave(self, first: Any, second: Any, size: int) -> list[Any]:
        """Zip elements of `size` bytes within each 16 bytes: the low halves, then the high."""
        count = _BYTES.count
        low = [
            source + block + element + byte
            for block in range(0, count, 16)
            for element in range(0, 8, size)
            for source in (0, count)
            for byte in range(size)
        ]
        return [shuffle(self.builder, first, second, [at + up for at in low]) for up in (0, 8)]

    def finish(self, slots: Sequence[Any], scale: Any, columns: Any, out: Any, added: Any) -> None:
        """Write one row: sums × row scale × column scale + bias, plus `added` unless it is 0."""
        builder = self.builder
        row_scale = broadcast(builder, self.load(ir.FloatType(), scale), _LANES)
        for index, slot in enumerate(slots):
            column = self.address(
                columns, index // _VECTORS * 3 * _VECTORS + index % _VECTORS, 4 * _LANES
            )
            value = builder.fmul(builder.sitofp(builder.load(slot), _FLOATS), row_scale)
            value = builder.fmul(value, self.load(_FLOATS, column))
            value = builder.fadd(value, self.load(_FLOATS, self.address(column, 4 * PANEL)))
            target = builder.inttoptr(self.address(out, index, 4 * _LANES), _FLOATS.as_pointer())
            with builder.if_else(builder.icmp_signed("!=", added, I64(0))) as branches:
                with branches[0]:
                    residual = self.load(_FLOATS, self.address(added, index, 4 * _LANES))
                    builder.store(builder.fadd(value, residual), target, align=1)
                with branches[1]:
                    builder.store(value, target, align=1)


def _emit_dense(code: _Emitter, rows: int, arguments: Sequence[Any]) -> None:
    x, row_step, four_step, depth, scales, weights, columns, out, stride, added = arguments[:10]
    ahead, pace = arguments[10:]
    builder = code.builder
    offsets = [
        code.load(_SUMS, code.address(columns, 8 * PANEL + 4 * _LANES * v)) for v in range(_VECTORS)
    ]
    sums = [[cgutils.alloca_once_value(builder, start) for start in offsets] for _ in range(rows)]
    starts = [code.address(x, row, row_step) for row in range(rows)]
    with cgutils.for_range(builder, builder.ashr(depth, I64(2))) as loop:
        at = code.address(weights, loop.index, 4 * PANEL)
        panel = [code.load(_BYTES, code.address(at, v, _BYTES.count)) for v in range(_VECTORS)]
        coming = code.address(ahead, loop.index, pace)
        for line in range(PANEL // 16):
            emit_prefetch(builder, code.address(coming, builder.ashr(pace, I64(2)), line))
        for start, slots in zip(starts, sums, strict=True):
            inputs = code.four_bytes(code.address(start, loop.index, four_step))
            for slot, part in zip(slots, panel, strict=True):
                if ZERO_POINT:
                    code.accumulate(slot, inputs, part)
                else:  # move the sign from the activation to the weight
                    magnitudes = code.with_sign(inputs, inputs)
                    code.accumulate(slot, magnitudes, code.with_sign(part, inputs))
    absent = builder.icmp_signed("==", added, I64(0))
    for row, slots in enumerate(sums):
        residual = builder.select(absent, added, code.address(added, row, stride))
        scale, target = code.address(scales, row, 4), code.address(out, row, stride)
        code.finish(slots, scale, columns, target, residual)


@intrinsic
def dense_tile(
    _: Any,
    rows: Any,  # at most TILE_ROWS
    x: Any,
    row_step: Any,  # bytes between the rows of `x`,
    four_step: Any,  # and between a row's fours
    depth: Any,
    scales: Any,
    weights: Any,  # one panel
    columns: Any,  # that panel's [scales | biases | zero-point corrections]
    out: Any,
    stride: Any,  # bytes between rows of `out` and of `added`
    added: Any,
    ahead: Any,  # weights to prefetch meanwhile,
    pace: Any,  # this many bytes for every four of depth
) -> Typed:
    """Multiply a few rows by one panel."""

    def emit(code: _Emitter, count: Any, *arguments: Any) -> None:
        for height in range(1, TILE_ROWS + 1):
            with code.builder.if_then(code.builder.icmp_signed("==", count, I64(height))):
                _emit_dense(code, height, arguments)

    return _Emitter.intrinsic(emit, 13)


def sparse_column_order() -> list[int]:
    """Which column each byte of a sparse weight row holds, so that zipping restores the order."""
    return [
        vector * 4 * _LANES + quarter * _LANES + block * 4 + element
        for vector in range(_VECTORS)
        for block in range(_LANES // 4)
        for quarter in range(4)
        for element in range(4)
    ]


@intrinsic
def sparse_tile(
    _: Any,
    values: Any,  # the row's non-zero activations, all positive, in fours
    places: Any,  # int32: the number of fours, then the activations' indices
    scale: Any,
    weights: Any,  # [depth, SPARSE_COLUMNS]
    columns: Any,
    out: Any,
    added: Any,
) -> Typed:
    """Multiply one mostly zero row by SPARSE_COLUMNS columns, reading only what it needs."""

    def emit(code: _Emitter, *arguments: Any) -> None:
        values, places, scale, weights, columns, out, added = arguments
        builder = code.builder
        sums = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(4 * _VECTORS)]
        with cgutils.for_range(builder, builder.sext(code.load(I32, places), I64)) as loop:
            inputs = code.four_bytes(code.address(values, loop.index, 4))
            first = code.address(code.address(places, 4), loop.index, 16)
            indices = (
                builder.sext(code.load(I32, code.address(first, n, 4)), I64) for n in range(4)
            )
            rows = [code.address(weights, index, SPARSE_COLUMNS) for index in indices]
            for vector in range(_VECTORS):
                a, b, c, d = (
                    code.load(_BYTES, code.address(row, vector, _BYTES.count)) for row in rows
                )
                pairs = zip(code.interleave(a, b, 1), code.interleave(c, d, 1), strict=True)
                fours = [four for pair in pairs for four in code.interleave(*pair, 2)]
                for quarter, four in enumerate(fours):
                    code.accumulate(sums[4 * vector + quarter], inputs, four)
        code.finish(sums, scale, columns, out, added)

    return _Emitter.intrinsic(emit, 7)


@intrinsic
def keep_alive(_: Any, arrays: Any) -> Typed:
    """Numba frees an array after its last use, and a raw address is no use: this is one."""
    return types.void(arrays), lambda *_: None
