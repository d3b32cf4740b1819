"""The vector type, and its arithmetic on floats."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
"""Floats in a cache line, and in the widest registers."""
_CPU = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
NATIVE = 16 if "+avx512f" in _CPU else 8
"""A dozen vectors this long stay in this machine's registers."""
# No step is reordered or fused, so the rounding does not depend on the optimiser.
FLAGS = ("nnan", "nsz")


class Lanes(types.Type):
    def __init__(self, count: int, element: Any = types.float32) -> None:
        self.count, self.element = count, element
        super().__init__(name=f"{element}x{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def integer_vector(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def shuffle(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    order = list(indices)
    return builder.shuffle_vector(first, second, integer_vector(32, len(order))(order))


def fitted(context: Any, builder: Any, value: Any, kind: Any, wanted: Lanes) -> Any:
    if not isinstance(kind, Lanes):
        number = context.cast(builder, value, kind, wanted.element)
        value = builder.bitcast(number, ir.VectorType(number.type, 1))
    return shuffle(builder, value, value, (n % value.type.count for n in range(wanted.count)))


def llvm_function(name: str) -> Callable[..., Any]:
    def call(builder: Any, *values: Any, flags: tuple[str, ...]) -> Any:
        vector = values[0].type
        prototype = ir.FunctionType(vector, [vector] * len(values))
        full_name = f"llvm.{name}.v{vector.count}f32"
        function = cgutils.get_or_insert_function(builder.module, prototype, full_name)
        return builder.call(function, values, fastmath=flags)

    return call


def _define(functions: Iterable[Callable], emit: Callable[..., Any], *, binary: bool) -> None:
    def widest(a: Any, b: Any) -> Lanes | None:
        counts = [kind.count for kind in (a, b) if isinstance(kind, Lanes)]
        return Lanes(max(counts)) if counts else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(arguments, signature.args, strict=True)
        values = [fitted(context, builder, *value, signature.return_type) for value in typed]
        return emit(builder, *values, flags=FLAGS)

    forms = [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)] if binary else [(Lanes,)]
    for function in functions:
        type_callable(function)(lambda _: widest if binary else lambda a: widest(a, a))
        for form in forms:
            lower_builtin(function, *form)(generate)


_define((operator.add, operator.iadd), ir.IRBuilder.fadd, binary=True)
_define((operator.sub, operator.isub), ir.IRBuilder.fsub, binary=True)
_define((operator.mul, operator.imul), ir.IRBuilder.fmul, binary=True)
_define((operator.truediv,), ir.IRBuilder.fdiv, binary=True)
_define((np.minimum,), llvm_function("minnum"), binary=True)
_define((np.maximum,), llvm_function("maxnum"), binary=True)
_define((abs,), llvm_function("fabs"), binary=False)
_define((math.sqrt,), llvm_function("sqrt"), binary=False)


def _zeros_of(element: Any) -> Any:
    @intrinsic(prefer_literal=True)
    def zeros(_: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return context.get_value_type(signature.return_type)(None)

        is_constant = isinstance(count, types.IntegerLiteral)
        return (Lanes(count.literal_value, element)(count), generate) if is_constant else None

    return zeros


zeros, integer_zeros = _zeros_of(types.float32), _zeros_of(types.int32)


def _reducer(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            rest = arguments[0]
            while half := rest.type.count // 2:
                halves = (shuffle(builder, rest, rest, range(at, at + half)) for at in (0, half))
                rest = emit(builder, *halves, flags=FLAGS)
            return builder.extract_element(rest, ir.IntType(32)(0))

        return types.float32(value), generate

    return reduce


# Over the lanes, whose number is a power of two.
total, highest = _reducer(ir.IRBuilder.fadd), _reducer(llvm_function("maxnum"))


def picker(lanes: Iterable[int]) -> Any:
    """A function for kernels, which makes a vector of these lanes of another."""
    order = list(map(int, lanes))

    @intrinsic
    def pick(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return shuffle(builder, arguments[0], arguments[0], order)

        return Lanes(len(order))(value), generate

    return pick
