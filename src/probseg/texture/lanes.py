"""Sixteen numbers that a kernel treats as one, so that sixteen matrices are worked on at once.

LLVM maps the type onto whatever vector registers the processor has. An array of lanes is C-contiguous, with `LANES`
columns. Arithmetic works lane by lane, and a plain number stands for itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

LANES = 16
WORD = 64  # so many comparisons are gathered in the bits of one integer
Lanes = Any  # for annotations: the type exists only inside kernels

# Untyped, because an intrinsic is called without the first parameter that it is defined with.
intrinsic: Any = extending.intrinsic
trailing_zeros: Any = numbers.trailing_zeros

# For functions that only kernels call. They allocate nothing, so their arrays need no reference counts.
inner = register_jitable(_nrt=False, error_model="numpy", forceinline=True)


def zeros(*shape: int, dtype: Any = np.float64) -> np.ndarray:
    """An array of lanes that starts on a cache line, so that no row straddles two."""
    size = int(np.prod(shape)) * LANES * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(*shape, LANES)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


_REAL = LanesType(types.float64)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: LanesType) -> Any:
    """Unsigned counts, reals or a plain number as lanes of another type."""
    vector = context.get_value_type(target)
    if not isinstance(source, LanesType):
        first = builder.insert_element(vector(None), context.cast(builder, value, source, target.dtype), _index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
    if source == target:
        return value
    if source.dtype in types.integer_domain:
        return builder.uitofp(value, vector)
    return (builder.fptoui if target.dtype in types.integer_domain else builder.fptrunc)(value, vector)


def _index(lane: int) -> Any:
    return ir.IntType(32)(lane)


def _compare(builder: Any, relation: str, left: Any, right: Any) -> Any:
    whole = isinstance(left.type.element, ir.IntType)
    return (builder.icmp_unsigned if whole else builder.fcmp_ordered)(relation, left, right)


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(start, context.get_value_type(LanesType(kind.dtype)).as_pointer()), [row])


@intrinsic
def load(_typing: Any, array: Any, row: Any) -> Any:
    """`array[row]`, where the rows of all leading axes are counted through."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, array, *values), align=1)

    return LanesType(array.dtype)(array, types.intp), build


@intrinsic
def load_at(_typing: Any, array: Any, position: Any) -> Any:
    """`array.flat[position : position + LANES]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        return builder.load(builder.bitcast(first, context.get_value_type(signature.return_type).as_pointer()), align=1)

    return LanesType(array.dtype)(array, types.intp), build


@intrinsic
def store(_typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """`array[row] = lanes`."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        converted = _convert(context, builder, values[2], lanes, LanesType(array.dtype))
        builder.store(converted, _row(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, lanes), build


@intrinsic
def real(_typing: Any, lanes: Any) -> Any:
    """Counts, or a plain number, as lanes of float64."""
    return _REAL(lanes), lambda context, builder, _, values: _convert(context, builder, values[0], lanes, _REAL)


@intrinsic
def positive_bits(_typing: Any, lanes: Any) -> Any:
    """An integer with a bit set for each lane that is above 0."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = builder.bitcast(_compare(builder, ">", values[0], values[0].type(None)), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(lanes), build


@intrinsic
def where_positive(_typing: Any, test: Any, chosen: Any, otherwise: Any) -> Any:
    """`np.where(test > 0, chosen, otherwise)`, as reals."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        yes, no = (_convert(context, builder, values[at], signature.args[at], _REAL) for at in (1, 2))
        return builder.select(_compare(builder, ">", values[0], values[0].type(None)), yes, no)

    return _REAL(test, chosen, otherwise), build


def _call(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), [value])


@intrinsic
def sqrt(_typing: Any, _lanes: Any) -> Any:
    return _REAL(_REAL), lambda _context, builder, _, values: _call(builder, "sqrt", values[0])


@intrinsic
def n_log_n(_typing: Any, counts: Any, table: Any) -> Any:
    """n log2(n) of each count, and 0 for 0: read from `table` for integers, and computed for reals."""

    def compute(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        zero = values[0].type(None)
        product = builder.fmul(values[0], _call(builder, "log2", values[0]))
        return builder.select(_compare(builder, ">", values[0], zero), product, zero)

    def read(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start = context.make_array(table)(context, builder, values[1]).data
        result = context.get_value_type(_REAL)(None)
        for lane in map(_index, range(LANES)):
            count = builder.zext(builder.extract_element(values[0], lane), ir.IntType(64))
            result = builder.insert_element(result, builder.load(builder.gep(start, [count])), lane)
        return result

    return _REAL(counts, table), compute if counts == _REAL else read


@intrinsic
def transpose(_typing: Any, array: Any, row: Any) -> Any:
    """Transpose in place the square of `LANES` rows that begins at `row`, by four perfect shuffles."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        half = LANES // 2
        places = [builder.gep(_row(context, builder, array, *values), [_index(at)]) for at in range(LANES)]
        rows = [builder.load(place, align=1) for place in places]
        zips = [[start + at // 2 + at % 2 * LANES for at in range(LANES)] for start in (0, half)]
        masks = [ir.VectorType(ir.IntType(32), LANES)(order) for order in zips]
        for _ in range(half.bit_length()):
            rows = [builder.shuffle_vector(rows[at], rows[at + half], mask) for at in range(half) for mask in masks]
        for value, place in zip(rows, places, strict=True):
            builder.store(value, place, align=1)

    return types.void(array, types.intp), build


def _define(functions: tuple[Callable[..., Any], ...], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Teach Numba a function of two operands, of which at least one is lanes."""

    def result_type(left: Any, right: Any) -> Any:
        kinds = {operand for operand in (left, right) if isinstance(operand, LanesType)}
        return kinds.pop() if len(kinds) == 1 else None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_convert(context, builder, *operand, signature.return_type) for operand in operands))

    for function in functions:
        type_callable(function)(lambda _context: result_type)
        for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(function, *pair)(build)


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        if isinstance(left.type.element, ir.IntType):
            return getattr(builder, name)(left, right)
        return getattr(builder, f"f{name}")(left, right, flags=("contract",))

    return emit


def maximum(left: Lanes, right: Lanes) -> Lanes:
    return np.maximum(left, right)


_define((operator.add, operator.iadd), _arithmetic("add"))
_define((operator.sub,), _arithmetic("sub"))
_define((operator.mul,), _arithmetic("mul"))
_define((operator.truediv,), _arithmetic("div"))
_define((maximum,), lambda builder, left, right: builder.select(_compare(builder, ">", left, right), left, right))
