"""Moving vectors to and from arrays."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from eventface.compute.jit import subkernel
from eventface.compute.simd.vectors import LANES, Lanes, shuffle


def holds(array: Any, *dtypes: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype in dtypes and array.layout == "C"


def pointer_to(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`count`, a constant, of an array's float32 or int32 values; or of uint16, as floats."""
    known = holds(array, types.float32, types.int32, types.uint16)
    if not (known and isinstance(count, types.IntegerLiteral)):
        return None
    lanes = Lanes(
        count.literal_value, types.float32 if array.dtype == types.uint16 else array.dtype
    )

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), lanes.count)
        pointer = pointer_to(context, builder, array, arguments[0], arguments[1], stored)
        value = builder.load(pointer, align=array.dtype.bitwidth // 8, typ=stored)
        return builder.uitofp(value, context.get_value_type(lanes))  # No step, if the types agree.

    return lanes(array, types.intp, count), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = pointer_to(context, builder, array, arguments[0], arguments[1], arguments[2].type)
        builder.store(arguments[2], pointer, align=4)

    return (types.void(array, types.intp, value), generate) if holds(array, value.element) else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start this element's cache line on its way. It may lie beyond the array's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = pointer_to(context, builder, array, arguments[0], arguments[1], ir.IntType(8))
        for_reading, keep_close, as_data = map(ir.IntType(32), (0, 3, 1))
        values = (pointer, for_reading, keep_close, as_data)
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0"), values
        )

    return types.void(array, types.intp), generate


@intrinsic
def transpose(_: Any, source: Any, start: Any, pitch: Any, out: Any, at: Any, step: Any) -> Any:
    """Copy a square of LANES rows, `pitch` apart, so that its columns are rows `step` apart."""
    vector = ir.VectorType(ir.FloatType(), LANES)
    zipped = [lane // 2 + LANES * (lane % 2) for lane in range(LANES)]
    halves = (zipped, [lane + LANES // 2 for lane in zipped])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointers(kind: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            offsets = (builder.mul(apart, apart.type(row)) for row in range(LANES))
            indices = (builder.add(first, offset) for offset in offsets)
            return [pointer_to(context, builder, kind, array, index, vector) for index in indices]

        rows = [builder.load(p, align=4, typ=vector) for p in pointers(source, *arguments[:3])]
        for _ in range(LANES.bit_length() - 1):
            pairs = zip(rows[: LANES // 2], rows[LANES // 2 :], strict=True)
            rows = [shuffle(builder, *pair, half) for pair in pairs for half in halves]
        for row, pointer in zip(rows, pointers(out, *arguments[3:]), strict=True):
            builder.store(row, pointer, align=4)

    index = types.intp
    is_floats = holds(source, types.float32) and holds(out, types.float32)
    return (types.void(source, index, index, out, index, index), generate) if is_floats else None


@subkernel
def empty(count: int) -> np.ndarray:
    """Floats that begin on a cache line. A vector that straddles two costs double."""
    spare = np.empty(count + LANES, np.float32)
    skipped = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[skipped : skipped + count]


def aligned(values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """A copy, of four bytes a value, that begins on a cache line."""
    copy: np.ndarray = empty(values.size).view(dtype).reshape(values.shape)
    copy[:] = values
    return copy
