"""Short float32 vectors for kernels whose inner loops numba does not vectorise by itself.

LLVM maps them onto whatever the CPU has (SSE, AVX, NEON). Indices count floats from the start of
a C-contiguous float32 array of any shape, and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"float32x{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _vector(lanes.count))


def _vector(count: int) -> Any:
    return ir.VectorType(ir.FloatType(), count)


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee.as_pointer())


def _loader(count: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments, _vector(count))
            return builder.load(address, align=4, typ=_vector(count))

        return (Lanes(count)(array, types.intp), generate) if _is_floats(array) else None

    return load


def _repeater(count: int) -> Any:
    @intrinsic
    def repeat(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first = builder.insert_element(_vector(count)(None), arguments[0], ir.IntType(32)(0))
            everywhere = ir.VectorType(ir.IntType(32), count)(None)
            return builder.shuffle_vector(first, first, everywhere)

        return Lanes(count)(types.float32), generate

    return repeat


load4, load16 = _loader(4), _loader(16)
repeat4, repeat16 = _repeater(4), _repeater(16)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=4)

    return (types.void(array, types.intp, value), generate) if _is_floats(array) else None


def _llvm_function(name: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        prototype = ir.FunctionType(vector, [vector] * len(arguments))
        full_name = f"llvm.{name}.v{vector.count}f32"
        function = cgutils.get_or_insert_function(builder.module, prototype, full_name)
        return builder.call(function, arguments, fastmath=("nnan",))

    return generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, lane by lane."""
    return a(a, b, c), _llvm_function("fmuladd")


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), _llvm_function("minnum")


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), _llvm_function("maxnum")
