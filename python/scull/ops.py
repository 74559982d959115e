"""Operators without weights, for a model's `build`. docs/own-models.md is their manual.

A `Value` has a shape but no numbers: the code runs once, to describe what each step computes.
Its first dimension is usually the batch. No operator works across that, so that a row's score
never depends on the other rows.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from scull._graph import ModelError, Node, call


class Value(Node):
    """An array of the graph. `+`, `-`, `*` and `/` broadcast as in NumPy."""

    # NumPy's scalars then leave their operators to this class.
    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __add__(self, other: Value | float) -> Value:
        if isinstance(other, Node):
            return _make("add", a=self, b=other)
        # `sum` of a list starts from 0.
        is_zero = isinstance(other, int) and other == 0
        return self if is_zero else _make("shift", x=self, offset=other)

    def __radd__(self, other: float) -> Value:
        return self + other

    def __sub__(self, other: Value | float) -> Value:
        return _make("subtract", a=self, b=other) if isinstance(other, Node) else self + -other

    def __rsub__(self, other: float) -> Value:
        return -self + other

    def __mul__(self, other: Value | float) -> Value:
        if isinstance(other, Node):
            return _make("multiply", a=self, b=other)
        return _make("scale", x=self, factor=other)

    def __rmul__(self, other: float) -> Value:
        return self * other

    def __truediv__(self, other: Value | float) -> Value:
        return self * (other**-1 if isinstance(other, Value) else 1 / other)

    def __rtruediv__(self, other: float) -> Value:
        return self**-1 * other

    def __pow__(self, exponent: float) -> Value:
        is_square = not isinstance(exponent, Node) and exponent == 2
        return self * self if is_square else _make("power", x=self, exponent=exponent)

    def __neg__(self) -> Value:
        return self * -1

    def __abs__(self) -> Value:
        return relu(self) + relu(-self)

    def __matmul__(self, other: Value) -> Value:
        """As in NumPy: over the last two dimensions, and the others broadcast."""
        a, b = self, _value(other)
        if b.ndim == 1:
            return _without_axes(a @ b.unsqueeze(1), [a.ndim - 1])
        if a.ndim == 1:
            return (a.unsqueeze(0) @ b).squeeze(-2)
        if a.ndim == 2 and b.ndim > 2:
            return (b.transpose() @ a.transpose()).transpose()
        if b.ndim > 2 and a.shape[:-2] != b.shape[:-2]:
            a, b = a.expand_as(b[..., :1, :1]), b.expand_as(a[..., :1, :1])
        if a.ndim <= 3:
            return _make("matmul", a=a, b=b)
        matrices = b if b.ndim == 2 else b.reshape(-1, *b.shape[-2:])
        return (a.reshape(-1, *a.shape[-2:]) @ matrices).reshape(*a.shape[:-1], b.shape[-1])

    def __bool__(self) -> NoReturn:
        raise ModelError("a value has no numbers while the model is built, so `if` cannot test it")

    def __eq__(self, other: object) -> NoReturn:
        raise ModelError("values cannot be compared. Use ops.where_positive or ops.one_hot")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__
    __hash__ = Node.__hash__

    def __iter__(self) -> Iterator[Value]:
        if self.shape[0] < 0:
            raise ModelError("a value cannot be taken apart by rows. Did you mean a list of them?")
        return (self[index] for index in range(self.shape[0]))

    def __getitem__(self, index: Any) -> Value:
        """Numbers, slices, `None`, `...` and one list of positions. The batch takes only `:`."""
        items = list(index) if isinstance(index, tuple) else [index]
        spare = self.ndim - sum(item is not None and item is not ... for item in items)
        if spare < 0 or sum(item is ... for item in items) > 1:
            raise ModelError(f"too many indices for a value of shape {self.shape}")
        if sum(isinstance(item, Sequence) for item in items) > 1:
            raise ModelError("only one index may be a list")
        x, axis, dropped = self, 0, []
        for item in items:
            if item is None:
                x = x.unsqueeze(axis)
            elif item is not ...:
                x = _select(x, axis, item)
                if not isinstance(item, (slice, Sequence)):
                    dropped.append(axis)
            axis += spare if item is ... else 1
        return _without_axes(x, dropped)

    def reshape(self, *shape: int | Sequence[int]) -> Value:
        """A first -1 is the batch, times whatever is left over. One other -1 is worked out."""
        is_packed = len(shape) == 1 and isinstance(shape[0], Sequence)
        return _make("reshape", x=self, shape=shape[0] if is_packed else shape)

    def flatten(self, start: int = 1) -> Value:
        """Joins the dimensions from `start` on."""
        start = _axis(self, start)
        if start == 0:
            return self.reshape(-1)
        return self.reshape(*self.shape[:start], math.prod(self.shape[start:]))

    def unsqueeze(self, axis: int) -> Value:
        """Adds a dimension of size 1."""
        return _make("unsqueeze", x=self, axis=_position(axis, self.ndim + 1, "axis"))

    def squeeze(self, axis: int) -> Value:
        """Removes a dimension of size 1."""
        return _make("squeeze", x=self, axis=_axis(self, axis))

    def expand_as(self, other: Value) -> Value:
        """Repeated as `self + other` would repeat it."""
        return self * _ones_like(other)

    def split(self, sizes: int | Sequence[int], axis: int = -1) -> list[Value]:
        """Into parts of those sizes, or of that one size, as in PyTorch."""
        axis = _axis(self, axis)
        whole = self.shape[axis]
        if not isinstance(sizes, Sequence):
            sizes = [min(sizes, whole - begin) for begin in range(0, whole, max(sizes, 1))]
        if sum(sizes) != whole or min(sizes) < 1:
            raise ModelError(f"split: {list(sizes)} does not add up to axis {axis} of {self.shape}")
        ends = list(itertools.accumulate(sizes))
        return [_select(self, axis, slice(end - sizes[n], end)) for n, end in enumerate(ends)]

    def permute(self, *axes: int) -> Value:
        """The dimensions in that order. The batch stays first."""
        wanted = [_axis(self, axis) for axis in axes]
        x, order = self, list(range(self.ndim))
        if sorted(wanted) != order:
            raise ModelError(f"permute: {axes} must name each axis of {self.shape} once")
        for place, axis in enumerate(wanted):
            for before in reversed(range(place, order.index(axis))):
                x = _make("swap_axes", x=x, axis=before)
                order[before : before + 2] = order[before + 1], order[before]
        return x

    def transpose(self, first: int = -2, second: int = -1) -> Value:
        """Exchanges two dimensions."""
        low, high = sorted((_axis(self, first), _axis(self, second)))
        x = self
        for axis in [*range(low, high), *range(high - 2, low - 1, -1)]:
            x = _make("swap_axes", x=x, axis=axis)
        return x

    def sum(self, axis: int | Sequence[int], keepdims: bool = False) -> Value:
        axes = _axes(self, axis)
        x = self
        for one in reversed(axes):
            x = _make("sum", x=x, axis=one)
        return x if keepdims else _without_axes(x, axes)

    def mean(self, axis: int | Sequence[int], keepdims: bool = False) -> Value:
        """It counts padding too. For a list, use `mean_over_time`."""
        count = math.prod(self.shape[one] for one in _axes(self, axis))
        return self.sum(axis, keepdims) / count

    def max(self, axis: int, keepdims: bool = False) -> Value:
        """The gradient goes to the first of the largest. For a list, use `max_over_time`."""
        axis = _axis(self, axis)
        if axis == 0 or self.shape[0] > 0:
            raise ModelError(f"max: it works within each row, not on axis {axis} of {self.shape}")
        x = self.transpose(1, axis)
        largest = max_over_time(x.reshape(-1, x.shape[1], math.prod(x.shape[2:])))
        largest = largest.reshape(-1, 1, *x.shape[2:]).transpose(1, axis)
        return largest if keepdims else _without_axes(largest, [axis])

    def min(self, axis: int, keepdims: bool = False) -> Value:
        return -(-self).max(axis, keepdims)


def _make(function: str, **arguments: object) -> Value:
    return Value(call(function, **arguments))


def _position(index: int, size: int, what: str) -> int:
    if not -size <= operator.index(index) < size:
        raise ModelError(f"the {what} is {index}, and must be from {-size} to {size - 1}")
    return index % size


def _value(x: object) -> Value:
    if isinstance(x, Value):
        return x
    advice = ". Look ids up with nn.embedding" if isinstance(x, Node) else ""
    raise ModelError(f"a value of the graph is needed, not {x!r}{advice}")


def _axis(x: Value, axis: int) -> int:
    return _position(axis, _value(x).ndim, "axis")


def _axes(x: Value, axis: int | Sequence[int]) -> list[int]:
    return sorted({_axis(x, one) for one in (axis if isinstance(axis, Sequence) else [axis])})


def _without_axes(x: Value, axes: list[int]) -> Value:
    """No value has fewer than one dimension."""
    for axis in reversed(axes):
        x = x.squeeze(axis) if x.ndim > 1 else x
    return x


def _ones_like(x: Value) -> Value:
    """Also where `x` is not finite."""
    zeros = _value(x) * 0
    return _make("keep_where_positive", a=zeros, b=zeros) + 1


def _mask_or_ones(x: Value, mask: Value | None) -> Value:
    """The mask of a sequence `x`, which is [batch, length, width]. Without one, all is tokens."""
    if _value(x).ndim != 3:
        raise ModelError(f"a sequence must be [batch, length, width], but is {x.shape}")
    return _ones_like(x[:, :, 0]) if mask is None else mask


def _select(x: Value, axis: int, item: Any) -> Value:
    """Keeps the dimension."""
    size = x.shape[axis]
    if isinstance(item, slice) and item == slice(None):
        return x
    if size < 0:
        raise ModelError("the first index is the batch, and must be `:`")
    if isinstance(item, slice):
        positions = list(range(size)[item])
    else:
        items = item if isinstance(item, Sequence) else [item]
        positions = [_position(one, size, "index") for one in items]
    if not positions:
        raise ModelError(f"{item} selects nothing from axis {axis} of {x.shape}")
    begin, end = positions[0], positions[0] + len(positions)
    if positions == list(range(begin, end)):
        return _make("slice", x=x, axis=axis, begin=begin, end=end)
    return _make("take", x=x, axis=axis, positions=positions)


def activate(x: Value, activation: str | None) -> Value:
    """By name: none, relu, tanh, sigmoid, softplus, swish or leaky_relu, whose slope is 0.02."""
    return _make("activate", x=x, activation=activation or "none")


def relu(x: Value) -> Value:
    return activate(x, "relu")


def leaky_relu(x: Value, slope: Value | float = 0.01) -> Value:
    """With a weight as the slope, it is PReLU."""
    return relu(x) - relu(-x) * slope


def sigmoid(x: Value) -> Value:
    return activate(x, "sigmoid")


def tanh(x: Value) -> Value:
    return activate(x, "tanh")


def softplus(x: Value) -> Value:
    return activate(x, "softplus")


def exp(x: Value) -> Value:
    return _make("exp", x=x)


def log(x: Value) -> Value:
    return _make("log", x=x)


def sqrt(x: Value) -> Value:
    return x**0.5


def where_positive(condition: Value, x: Value | float, otherwise: Value | float = 0) -> Value:
    """`x` where `condition` is positive, and `otherwise` elsewhere."""

    def kept(part: Value | float, where: Value) -> Value:
        if not isinstance(part, Node):
            return where * part
        # A product would let an infinity through from where it is not chosen.
        return _make("keep_where_positive", a=part.expand_as(where), b=where.expand_as(part))

    chosen = _make("keep_where_positive", a=_ones_like(condition), b=condition)
    return kept(x, chosen) + kept(otherwise, 1 - chosen)


def maximum(a: Value, b: Value | float) -> Value:
    return where_positive(a - b, a, b)


def minimum(a: Value, b: Value | float) -> Value:
    return where_positive(b - a, a, b)


def clip(x: Value, least: float, most: float) -> Value:
    return minimum(maximum(x, least), most)


def _over_last_axis(function: str, x: Value, axis: int) -> Value:
    if x.shape[_axis(x, axis)] < 0:
        raise ModelError(f"{function}: axis {axis} of {x.shape} is the batch")
    if x.ndim == 1:
        return _make(function, x=x.unsqueeze(0)).squeeze(0)
    return _make(function, x=x.transpose(axis, -1)).transpose(axis, -1)


def softmax(x: Value, axis: int = -1) -> Value:
    return _over_last_axis("softmax", x, axis)


def log_softmax(x: Value, axis: int = -1) -> Value:
    return _over_last_axis("log_softmax", x, axis)


def one_hot(x: Value, count: int) -> Value:
    """[batch, 1] to [batch, count]: 1 at the position that equals the number."""
    return _make("one_hot", x=x, count=count)


def concat(parts: Sequence[Value], axis: int = -1) -> Value:
    parts = list(parts)
    return _make("concat", parts=parts, axis=_axis(parts[0], axis) if parts else 0)


def stack(parts: Sequence[Value], axis: int = 1) -> Value:
    """Joins them along a new dimension."""
    return concat([_value(part).unsqueeze(axis) for part in parts], axis)


def pad(x: Value, axis: int, before: int, after: int, fill: float = 0) -> Value:
    return _make("pad", x=x, axis=_axis(x, axis), before=before, after=after, fill=fill)


def cosine(a: Value, b: Value) -> Value:
    """Of each row of two matrices: [batch, 1]."""
    return _make("cosine", a=a, b=b)


def normalize(x: Value) -> Value:
    """Each row of a matrix, divided by its length."""
    return _make("unit_rows", x=x)


def sum_over_time(x: Value, factors: Value | None = None) -> Value:
    """[batch, length, width] to [batch, width], with each vector times its factor or mask."""
    return x.sum(1) if factors is None else _make("sum_over_time", a=x, b=factors)


def mean_over_time(x: Value, mask: Value | None = None) -> Value:
    """The mean of the tokens' vectors. A row without tokens gives zeros."""
    if mask is None:
        return x.mean(1)
    return sum_over_time(x, mask) / maximum(mask.sum(1, keepdims=True), 1)


def max_over_time(x: Value, mask: Value | None = None) -> Value:
    """Each column's largest value among the tokens. A row without tokens gives zeros."""
    return _make("max_over_time", a=x, b=_mask_or_ones(x, mask))


def logistic_loss(logit: Value, label: Value) -> Value:
    """The cross-entropy of `sigmoid(logit)` against the label, exact for any logit."""
    return _make("logistic_loss", a=logit, b=label)


def scale_gradient(x: Value, factor: float) -> Value:
    """`x` itself, with its gradient multiplied. 0 stops the gradient, and -1 reverses it."""
    return _make("scale_gradient", x=x, factor=factor)
