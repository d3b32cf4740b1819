"""Multiplying and comparing, in 16-bit integers above all."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from eventface.compute.simd.access import holds, pointer_to
from eventface.compute.simd.vectors import (
    FLAGS,
    Lanes,
    fitted,
    integer_vector,
    llvm_function,
    shuffle,
)


@intrinsic
def multiply_add(_: Any, number: Any, values: Any, sums: Any) -> Any:
    """number * values + sums. An int32 factor is a *pair* of int16, and pairs give a dot product.

    CPUs do that in one step, so it runs twice as fast as with floats.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = (fitted(context, builder, arguments[0], number, sums), arguments[1])
        if sums.element == types.float32:
            return llvm_function("fmuladd")(builder, *factors, arguments[2], flags=FLAGS)
        count = 2 * sums.count
        halves = (builder.bitcast(factor, integer_vector(16, count)) for factor in factors)
        products = builder.mul(*(builder.sext(half, integer_vector(32, count)) for half in halves))
        parts = (shuffle(builder, products, products, range(first, count, 2)) for first in (0, 1))
        return builder.add(builder.add(*parts), arguments[2])

    return (sums(number, values, sums), generate) if values == sums else None


@intrinsic
def floats(_: Any, integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(signature.return_type))

    return Lanes(integers.count)(integers), generate


@intrinsic
def pairs(_: Any, first: Any, second: Any) -> Any:
    """From floats between 0 and 32767, rounded down."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        low, high = (builder.fptosi(value, vector) for value in arguments)
        return builder.or_(low, builder.shl(high, vector([16] * first.count)))

    return Lanes(first.count, types.int32)(first, second), generate


@intrinsic
def ring_holds(_: Any, array: Any, centre: Any, pitch: Any, lowest: Any, span: Any) -> Any:
    """Whether any of the eight uint16 round `centre` is from `lowest` to `span` more, wrapping.

    It reads one element beyond the ring's last.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, middle, apart, *limits = arguments
        starts = (builder.sub(middle, apart), middle, builder.add(middle, apart))
        row = integer_vector(16, 4)
        above, beside, below = (
            builder.load(
                pointer_to(context, builder, array, data, builder.sub(at, at.type(1)), row),
                align=2,
                typ=row,
            )
            for at in starts
        )
        outer, inner = (
            shuffle(builder, above, below, range(8)),
            shuffle(builder, beside, beside, range(8)),
        )
        ring = shuffle(builder, outer, inner, (0, 1, 2, 4, 5, 6, 8, 10))
        low, width = (
            fitted(context, builder, n, types.uint16, Lanes(8, types.uint16)) for n in limits
        )
        hits = builder.bitcast(
            builder.icmp_unsigned("<=", builder.sub(ring, low), width), ir.IntType(8)
        )
        return builder.icmp_unsigned("!=", hits, hits.type(0))

    signature = types.boolean(array, types.intp, types.intp, types.uint16, types.uint16)
    return (signature, generate) if holds(array, types.uint16) else None
