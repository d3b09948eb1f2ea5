"""Stand-ins for NumPy arrays that record what is done to them as ONNX nodes.

They cover the part of NumPy that finding speech uses, and NumPy itself decides each result's type. So the code that
`predict` runs is also the code in an exported file. `torch.export` could not record it: its sizes depend on its values.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view

from mejaj.datamodules.listening import flow
from mejaj.zoo.export.modules import converted
from mejaj.zoo.export.tape import Tape, typed

_UFUNCS = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "remainder": "Mod", "negative": "Neg"},
    **{"maximum": "Max", "minimum": "Min", "sqrt": "Sqrt", "floor": "Floor", "ceil": "Ceil", "rint": "Round"},
    **{"less": "Less", "less_equal": "LessOrEqual", "greater": "Greater", "greater_equal": "GreaterOrEqual"},
    **{"equal": "Equal", "bitwise_and": "And", "bitwise_or": "Or", "invert": "Not", "absolute": "Abs"},
}
_EXAMPLE = 20_011
_END = np.iinfo(np.int64).max


class Array(NDArrayOperatorsMixin):
    """A value in a graph, of which only the type and the number of axes are known."""

    def __init__(self, tape: Tape, value: ir.Value, dtype: Any, ndim: int) -> None:
        self.tape, self.value, self.dtype, self.ndim = tape, value, np.dtype(dtype), ndim

    def __bool__(self) -> bool:
        raise TypeError("An array that is being recorded has no values. See datamodules/listening/flow.py.")

    __iter__ = __bool__

    def beside(self, other: Any, dtype: Any = None) -> "Array":
        """A number, an array or a stand-in as a stand-in on the same tape."""
        if isinstance(other, Array):
            return other if dtype is None else other.astype(dtype)
        other = np.asarray(other, dtype)
        return Array(self.tape, self.tape.constant(other), other.dtype, other.ndim)

    def op(self, kind: str, *others: Any, dtype: Any = None, ndim: int | None = None, **attributes: Any) -> "Array":
        """An ONNX operator on this and other inputs. The result is like this one unless `dtype` or `ndim` is given."""
        [value] = self.tape.node(kind, self.value, *(self.beside(other).value for other in others), **attributes)
        return Array(self.tape, value, self.dtype if dtype is None else dtype, self.ndim if ndim is None else ndim)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> "Array":
        if ufunc is np.square:
            return self * self
        if ufunc is np.floor_divide:
            first, second = inputs
            rest = first % second if _dtype(inputs).kind == "i" else None
            return np.floor(first / second) if rest is None else (first - rest).op("Div", second)
        kinds = [type(part) if type(part) in (int, float) else _dtype([part]) for part in inputs]
        *dtypes, dtype = ufunc.resolve_dtypes((*kinds, None))
        first, *others = parts = list(map(self.beside, inputs, dtypes))
        return first.op(_UFUNCS[ufunc.__name__], *others, dtype=dtype, ndim=max(part.ndim for part in parts))

    def __array_function__(self, function: Callable[..., Any], _: Any, args: Any, options: Any) -> "Array":
        return _FUNCTIONS[function](self, *args, **options)

    def __getitem__(self, key: Any) -> "Array":
        if isinstance(key, Array) and key.dtype == bool:
            return self.op("Compress", key, axis=0)
        result, axis = self, 0
        for part in key if isinstance(key, tuple) else [key]:
            if part is None:
                result = result.op("Unsqueeze", [axis], ndim=result.ndim + 1)
            elif not isinstance(part, slice):
                places = self.beside(part)
                result = result.op("Gather", places, axis=axis, ndim=result.ndim + places.ndim - 1)
                axis += places.ndim - 1
            elif any(end is not None for end in (part.start, part.stop, part.step)):
                given = zip((part.start, part.stop, None, part.step), (0, _END, axis, 1), strict=True)
                result = result.op("Slice", *(_vector(usual if end is None else end) for end, usual in given))
            axis += 1
        return result

    def __round__(self) -> "Array":
        return np.rint(self).astype(int)

    @property
    def size(self) -> "Array":
        return self.op("Size", dtype=int, ndim=0)

    def astype(self, dtype: Any) -> "Array":
        return self if dtype == self.dtype else self.op("Cast", dtype=dtype, to=ir.DataType.from_numpy(np.dtype(dtype)))

    def reshape(self, *shape: int) -> "Array":
        return self.op("Reshape", shape, ndim=len(shape))

    def _reduce(self, kind: str, axis: int | None = None, *, initial: float | None = None) -> "Array":
        values = self.astype(int) if self.dtype == bool else self
        if initial is not None:
            values = _concatenate(self, [values, np.array([initial], values.dtype)])
        axes = [] if axis is None else [[axis]]
        return values.op(kind, *axes, keepdims=0, ndim=0 if axis is None else self.ndim - 1)

    sum = functools.partialmethod(_reduce, "ReduceSum")
    mean = functools.partialmethod(_reduce, "ReduceMean")
    max = functools.partialmethod(_reduce, "ReduceMax")
    min = functools.partialmethod(_reduce, "ReduceMin")

    def argmin(self) -> "Array":
        return self.op("ArgMin", keepdims=0, dtype=int, ndim=0)


def _dtype(parts: Sequence[Any]) -> np.dtype:
    return np.result_type(*(part if np.isscalar(part) else getattr(part, "dtype", float) for part in parts))


def _vector(number: Any) -> Any:
    return number[None] if isinstance(number, Array) else [number]


def _concatenate(like: Array, parts: Sequence[Any], axis: int = 0) -> Array:
    first, *others = (like.beside(part, _dtype(parts)) for part in parts)
    return first.op("Concat", *others, axis=axis)


def _stack(like: Array, parts: Sequence[Any], axis: int = 0) -> Array:
    return _concatenate(like, [like.beside(part)[*[slice(None)] * axis, None] for part in parts], axis)


def _arange(like: Array, *ends: Any) -> Array:
    start, stop, step = (like.beside(end, _dtype(ends)) for end in (ends if len(ends) == 3 else (0, *ends, 1)))
    return start.op("Range", stop, step, ndim=1)


def _where(like: Array, condition: Any, *choices: Any) -> Array:
    parts = [like.beside(condition), *(like.beside(choice, _dtype(choices)) for choice in choices)]
    return parts[0].op("Where", *parts[1:], dtype=parts[1].dtype, ndim=max(part.ndim for part in parts))


def _sort(_: Array, values: Array) -> Array:
    count = values.op("Shape", start=-1, dtype=int, ndim=1)
    ordered = values.tape.node("TopK", values.value, count.value, outputs=2, largest=0)[0]
    return Array(values.tape, ordered, values.dtype, values.ndim)


def _percentile(_: Array, values: Any, percent: float) -> Array:
    ordered, place = np.sort(values), (values.size - 1) * (percent / 100)
    low, high = ordered[place.astype(int)], ordered[np.ceil(place).astype(int)]
    return low + (high - low) * (place - np.floor(place)).astype(values.dtype)


def _reflected(like: Array, values: Any, width: int, mode: str) -> Array:
    """ONNX's own padding cannot reflect more values than there are."""
    assert mode == "reflect"
    period = np.maximum(2 * values.size - 2, 1)
    places = _arange(like, -width, values.size + width, 1) % period
    return values[np.minimum(places, period - places)]


_FUNCTIONS: dict[Any, Callable[..., Array]] = {
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.arange: _arange,
    np.where: _where,
    np.sort: _sort,
    np.percentile: _percentile,
    np.pad: _reflected,
    np.cumsum: lambda _, values: values.op("CumSum", 0),
    np.flatnonzero: lambda _, values: values.op("NonZero", dtype=int, ndim=2)[0],
    sliding_window_view: lambda like, values, n: values[_arange(like, values.size - n + 1)[:, None] + np.arange(n)],
}


def loop(like: Array, more: Callable[..., Any], step: Callable[..., Sequence[Any]], *state: Any) -> list[Array]:
    """Some arrays after `step` has replaced them for as long as `more` holds of them."""
    tape, first = like.tape, [like.beside(part) for part in state]

    def declared(dtype: Any, ndim: int) -> Array:
        return Array(tape, typed(ir.Value(), np.dtype(dtype), [None] * ndim), dtype, ndim)

    def body() -> list[ir.Value]:
        after = [like.beside(new, old.dtype) for new, old in zip(step(*inputs[2:]), first, strict=True)]
        return [part.value for part in (more(*after), *after)]

    inputs = [declared(int, 0), declared(bool, 0), *(declared(part.dtype, part.ndim) for part in first)]
    starts = [part.value for part in (more(*first), *first)]
    last = tape.node("Loop", None, *starts, outputs=len(first), body=tape.subgraph([x.value for x in inputs], body))
    return [Array(tape, value, part.dtype, part.ndim) for value, part in zip(last, first, strict=True)]


@flow.when.register
def _when(condition: Array, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Array:
    results: list[Array] = []

    def branch(function: Callable[[], Any]) -> ir.Graph:
        def record() -> list[ir.Value]:
            results.append(condition.beside(function()))
            return [results[-1].value]

        return condition.tape.subgraph([], record)

    branches: dict[str, Any] = {"then_branch": branch(then), "else_branch": branch(otherwise)}
    return condition.op("If", dtype=results[0].dtype, ndim=results[0].ndim, **branches)


@flow.repeat.register
def _repeat(state: Array, more: Callable[[Any], Any], step: Callable[[Any], Any]) -> Array:
    return loop(state, more, lambda state: [step(state)], state)[0]


@flow.collect.register
def _collect(rows: Array, function: Callable[[Any], Any], empty: np.ndarray) -> Array:
    def step(row: Array, done: Array) -> list[Any]:
        return [row + 1, _concatenate(rows, [done, function(rows[row])])]

    count = rows.op("Shape", dtype=int, ndim=1)[0]
    return loop(rows, lambda row, _: row < count, step, 0, empty)[1]


@flow.through_torch.register
def _through_torch(values: Array, function: Callable[..., Any], *options: Any) -> Array:
    return inlined(_converted_once(function, *options), values)


@functools.cache
def _converted_once(function: Callable[..., Any], *options: Any) -> ir.Graph:
    return converted(lambda values: function(values, *options), _EXAMPLE, {})


def inlined(graph: ir.Graph, values: Array) -> Array:
    """The result of a graph from `converted`."""
    return Array(values.tape, values.tape.inline(graph, values.value), np.float32, 1)
