"""SIMD lanes for kernels: a row of numbers that stays in the processor's registers.

numba vectorises a loop over an array, but it then keeps every running sum in memory. A search for the nearest of many
points is several times faster with its sums in registers. `Lanes` is as wide as four of them, so the sums of two
points keep the multipliers busy. Each lane is computed on its own, so no result depends on the width.

`plain_lanes.py` specifies each function. `load` and `store` touch `BYTES` bytes, and check bounds only under
`NUMBA_BOUNDSCHECK=1`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from amiss.search import lane_width, plain_lanes

BYTES = lane_width.BYTES
DOUBLES = BYTES // 8  # lanes in a row of double precision

Lanes = Any  # in annotations
_INT32 = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _builtin(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function takes the types of its arguments, and returns its signature and what emits its instructions."""
    if config.DISABLE_JIT:
        return getattr(plain_lanes, function.__name__)  # type: ignore[no-any-return]
    return intrinsic(function)  # type: ignore[no-any-return]


@_builtin
def load(_: Any, array: Any, index: Any) -> Any:
    """The numbers from `array[index]` on, along its last axis. `index` is a tuple."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, checked=1)  # spare lanes may lie past the axis
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return _LanesType(array.dtype)(array, index), emit


@_builtin
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, checked=_LanesType(array.dtype).count)
        builder.store(arguments[2], address, align=array.dtype.bitwidth // 8)

    return types.void(array, index, _LanesType(array.dtype)), emit


@_builtin
def spread(_: Any, number: Any, array: Any) -> Any:
    """A number in every lane, in the precision of an array."""
    lanes = _LanesType(array.dtype)
    return lanes(array.dtype, array), lambda context, builder, _, given: _spread(builder, given[0], lanes.count)


@_builtin
def multiply_add(_: Any, first: Any, second: Any, total: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{total.count}f{total.dtype.bitwidth}", arguments[0].type, arguments)

    return total(total, total, total), emit


@_builtin
def minimum(_: Any, first: Any, second: Any) -> Any:
    """In each lane. A NaN in the second is passed over."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", arguments[1], arguments[0]), arguments[1], arguments[0])

    return first(first, first), emit


@_builtin
def lowest(_: Any, lanes: Any, used: Any) -> Any:
    """Of the first `used` lanes, none negative: the first that holds their least number, and that number.

    Such numbers sort as their bits do, with NaN last.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = lanes.count
        word = ir.IntType(lanes.dtype.bitwidth)
        flags = ir.IntType(count)  # a bit for each lane
        words = ir.VectorType(word, count)
        limit = arguments[1] if word.width == 64 else builder.trunc(arguments[1], word)
        is_used = builder.icmp_signed("<", words(list(range(count))), _spread(builder, limit, count))
        bits = builder.select(is_used, builder.bitcast(arguments[0], words), words([-1] * count))
        least = _call(builder, f"llvm.vector.reduce.umin.v{count}i{word.width}", word, [bits])
        are_least = builder.bitcast(builder.icmp_unsigned("==", bits, _spread(builder, least, count)), flags)
        place = builder.trunc(builder.cttz(are_least, cgutils.true_bit), ir.IntType(8))
        result = builder.zext(place, ir.IntType(64)), builder.bitcast(least, arguments[0].type.element)
        return context.make_tuple(builder, signature.return_type, result)

    return types.Tuple([types.int64, lanes.dtype])(lanes, types.int64), emit


@type_callable(operator.sub)  # type: ignore[untyped-decorator]
def _difference_type(_: Any) -> Any:
    return lambda first, second: first if isinstance(first, _LanesType) and first == second else None


@lower_builtin(operator.sub, _LanesType, _LanesType)  # type: ignore[untyped-decorator]
def _difference(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.fsub(*arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, checked: int) -> Any:
    """Where the lanes begin. With bounds checks, the first `checked` of them must be inside the array."""
    array, index = signature.args[:2]
    assert array.layout == "C"
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), index, strict=True)
    places = [context.cast(builder, value, given_type, types.intp) for value, given_type in given]
    fields = context.make_array(array)(context, builder, arguments[0])
    if context.enable_boundscheck:
        last = builder.add(places[-1], places[-1].type(checked - 1))
        cgutils.get_item_pointer(context, builder, array, fields, places, boundscheck=True)
        cgutils.get_item_pointer(context, builder, array, fields, [*places[:-1], last], boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, array, fields, places)
    return builder.bitcast(first, context.get_value_type(_LanesType(array.dtype)).as_pointer())


def _spread(builder: Any, number: Any, count: int) -> Any:
    lanes = builder.insert_element(ir.VectorType(number.type, count)(ir.Undefined), number, _INT32(0))
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(_INT32, count)(None))


def _call(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
