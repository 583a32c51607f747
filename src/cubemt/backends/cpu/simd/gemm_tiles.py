"""The innermost loops of the int8 gemm, emitted as LLVM code.

Activations are int8 in [-127, 127]. Dense weights are packed in panels of columns as
[panels, depth / 4, PANEL, 4], so that one instruction sums four products into each lane.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir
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
            operands = (builder.bitcast(value, _SUMS) for value in (unsigned, signed))
            sums = call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _LANES}", _SUMS, sums, *operands)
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

    def epilogue(
        self, slots: Sequence[Any], scale: Any, columns: Any, out: Any, residual: Any
    ) -> None:
        """Write one row: sums × row scale × column scale + bias, plus `residual` unless it is 0."""
        builder = self.builder
        row_scale = broadcast(builder, self.load(ir.FloatType(), scale), _LANES)
        for index, slot in enumerate(slots):
            panel, vector = divmod(index, _VECTORS)
            column = self.address(columns, panel * 3 * _VECTORS + vector, 4 * _LANES)
            value = builder.fmul(builder.sitofp(builder.load(slot), _FLOATS), row_scale)
            value = builder.fmul(value, self.load(_FLOATS, column))
            value = builder.fadd(value, self.load(_FLOATS, self.address(column, 4 * PANEL)))
            target = builder.inttoptr(self.address(out, index, 4 * _LANES), _FLOATS.as_pointer())
            with builder.if_else(builder.icmp_signed("!=", residual, I64(0))) as (then, otherwise):
                with then:
                    addend = self.load(_FLOATS, self.address(residual, index, 4 * _LANES))
                    builder.store(builder.fadd(value, addend), target, align=1)
                with otherwise:
                    builder.store(value, target, align=1)


class _DenseTile(NamedTuple):
    """The arguments of `dense_tile` after `rows`, as LLVM values."""

    x: Any
    row_stride: Any
    four_stride: Any
    depth: Any
    scales: Any
    weights: Any
    columns: Any
    out: Any
    out_stride: Any
    residual: Any
    prefetch: Any
    prefetch_stride: Any


def _emit_dense(code: _Emitter, rows: int, tile: _DenseTile) -> None:
    builder = code.builder
    corrections = [
        code.load(_SUMS, code.address(tile.columns, 8 * PANEL + 4 * _LANES * vector))
        for vector in range(_VECTORS)
    ]
    sums = [
        [cgutils.alloca_once_value(builder, correction) for correction in corrections]
        for _ in range(rows)
    ]
    starts = [code.address(tile.x, row, tile.row_stride) for row in range(rows)]
    with cgutils.for_range(builder, builder.ashr(tile.depth, I64(2))) as loop:
        at = code.address(tile.weights, loop.index, 4 * PANEL)
        panel = [code.load(_BYTES, code.address(at, v, _BYTES.count)) for v in range(_VECTORS)]
        ahead = code.address(tile.prefetch, loop.index, tile.prefetch_stride)
        quarter_stride = builder.ashr(tile.prefetch_stride, I64(2))
        for line in range(PANEL // 16):
            emit_prefetch(builder, code.address(ahead, quarter_stride, line))
        for start, slots in zip(starts, sums, strict=True):
            inputs = code.four_bytes(code.address(start, loop.index, tile.four_stride))
            for slot, part in zip(slots, panel, strict=True):
                if ZERO_POINT:
                    code.accumulate(slot, inputs, part)
                else:  # move the sign from the activation to the weight
                    magnitudes = code.with_sign(inputs, inputs)
                    code.accumulate(slot, magnitudes, code.with_sign(part, inputs))
    no_residual = builder.icmp_signed("==", tile.residual, I64(0))
    for row, slots in enumerate(sums):
        residual = code.address(tile.residual, row, tile.out_stride)
        residual = builder.select(no_residual, tile.residual, residual)
        scale = code.address(tile.scales, row, 4)
        out = code.address(tile.out, row, tile.out_stride)
        code.epilogue(slots, scale, tile.columns, out, residual)


@intrinsic
def dense_tile(
    _: Any,
    rows: Any,  # at most TILE_ROWS
    x: Any,
    row_stride: Any,  # bytes between the rows of `x`,
    four_stride: Any,  # and between a row's groups of four
    depth: Any,
    scales: Any,
    weights: Any,  # one panel
    columns: Any,  # that panel's [scales | biases | zero-point corrections]
    out: Any,
    out_stride: Any,  # bytes between rows of `out` and of `residual`
    residual: Any,
    prefetch: Any,  # weights to fetch meanwhile,
    prefetch_stride: Any,  # this many bytes for every four of depth
) -> Typed:
    """Multiply a few rows by one panel."""

    def emit(code: _Emitter, rows: Any, *arguments: Any) -> None:
        for height in range(1, TILE_ROWS + 1):
            with code.builder.if_then(code.builder.icmp_signed("==", rows, I64(height))):
                _emit_dense(code, height, _DenseTile(*arguments))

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
    values: Any,  # the row's non-zero activations, all positive, in groups of four
    nonzeros: Any,  # int32: the number of groups, then the activations' indices
    scale: Any,
    weights: Any,  # [depth, SPARSE_COLUMNS]
    columns: Any,
    out: Any,
    residual: Any,
) -> Typed:
    """Multiply one mostly zero row by SPARSE_COLUMNS columns, reading only what it needs."""

    def emit(code: _Emitter, *arguments: Any) -> None:
        values, nonzeros, scale, weights, columns, out, residual = arguments
        builder = code.builder
        sums = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(4 * _VECTORS)]
        with cgutils.for_range(builder, builder.sext(code.load(I32, nonzeros), I64)) as loop:
            inputs = code.four_bytes(code.address(values, loop.index, 4))
            first = code.address(code.address(nonzeros, 4), loop.index, 16)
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
        code.epilogue(sums, scale, columns, out, residual)

    return _Emitter.intrinsic(emit, 7)
