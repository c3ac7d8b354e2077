"""Functions of single values and of pairs, and products."""

from collections.abc import Callable
from typing import Any, TypeVar

from treadle import _core
from treadle._tensors.arguments import handle_of, operand
from treadle._tensors.array import Tensor, TensorLike, binary, wrap

__all__ = [
    "abs",
    "acos",
    "add",
    "allclose",
    "angle",
    "asin",
    "atan",
    "atan2",
    "ceil",
    "clip",
    "conj",
    "cos",
    "cosh",
    "divide",
    "einsum",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log10",
    "log1p",
    "log2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "not_equal",
    "power",
    "real",
    "remainder",
    "round",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def named(function: _Function, name: str, doc: str, module: str = "treadle") -> _Function:
    """Gives a function that another one made its name and its docstring."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    function.__module__ = module
    return function


def of_one(name: str, doc: str, module: str = "treadle") -> Callable[[TensorLike], Tensor]:
    """The library's function of one tensor."""
    return named(lambda x: wrap(_core.unary(name, handle_of(x))), name, doc, module)


def of_two(name: str, doc: str, module: str = "treadle") -> Callable[[TensorLike, TensorLike], Tensor]:
    """The library's function of two tensors."""
    return named(lambda a, b: wrap(_core.pairwise(name, handle_of(a, b), handle_of(b, a))), name, doc, module)


def _of_operands(name: str, doc: str) -> Callable[[TensorLike, TensorLike], Tensor]:
    return named(lambda a, b: binary(name, a, b), name, doc)


abs = of_one("abs", "The magnitude of each value.")
sign = of_one("sign", "-1, 0 or 1 for each value.")
negative = of_one("negative", "-x.")
square = of_one("square", "x * x.")
sqrt = of_one("sqrt", "The square root of each value.")
exp = of_one("exp", "e to the power of each value.")
expm1 = of_one("expm1", "exp(x) - 1, exact near 0.")
log = of_one("log", "The natural logarithm of each value.")
log1p = of_one("log1p", "log(1 + x), exact near 0.")
log2 = of_one("log2", "The logarithm of each value to the base 2.")
log10 = of_one("log10", "The logarithm of each value to the base 10.")
erf = of_one("erf", "The error function of each value.")
sin = of_one("sin", "The sine of each value.")
cos = of_one("cos", "The cosine of each value.")
tan = of_one("tan", "The tangent of each value.")
asin = of_one("asin", "The inverse sine of each value.")
acos = of_one("acos", "The inverse cosine of each value.")
atan = of_one("atan", "The inverse tangent of each value.")
sinh = of_one("sinh", "The hyperbolic sine of each value.")
cosh = of_one("cosh", "The hyperbolic cosine of each value.")
tanh = of_one("tanh", "The hyperbolic tangent of each value.")
floor = of_one("floor", "Each value rounded down.")
ceil = of_one("ceil", "Each value rounded up.")
round = of_one("round", "Each value rounded to the nearest whole one; halves go to the even one.")
trunc = of_one("trunc", "Each value without its fraction.")
logical_not = of_one("logical_not", "Whether each value is 0.")
isnan = of_one("isnan", "Whether each value is NaN.")
isinf = of_one("isinf", "Whether each value is infinite.")
isfinite = of_one("isfinite", "Whether each value is neither infinite nor NaN.")
real = of_one("real", "The real part of each value.")
imag = of_one("imag", "The imaginary part of each value.")
conj = of_one("conj", "The complex conjugate of each value.")
angle = of_one("angle", "The angle of each complex value, from -pi to pi.")

add = _of_operands("add", "a + b.")
subtract = _of_operands("subtract", "a - b.")
multiply = _of_operands("multiply", "a * b.")
divide = _of_operands("divide", "a / b. Integers give float64.")
floor_divide = _of_operands("floor_divide", "a // b. Dividing an integer by zero is an error.")
remainder = _of_operands("remainder", "a % b, with the sign of b.")
power = _of_operands("power", "a ** b.")
maximum = _of_operands("maximum", "The greater of each pair, or NaN where one is.")
minimum = _of_operands("minimum", "The lesser of each pair, or NaN where one is.")
atan2 = _of_operands("atan2", "The angle of the point (b, a).")
hypot = _of_operands("hypot", "sqrt(a * a + b * b), without overflow.")
equal = _of_operands("equal", "a == b.")
not_equal = _of_operands("not_equal", "a != b.")
less = _of_operands("less", "a < b.")
less_equal = _of_operands("less_equal", "a <= b.")
greater = _of_operands("greater", "a > b.")
greater_equal = _of_operands("greater_equal", "a >= b.")

logical_and = of_two("logical_and", "Whether both values are not 0.")
logical_or = of_two("logical_or", "Whether either value is not 0.")
logical_xor = of_two("logical_xor", "Whether just one of the values is not 0.")
matmul = of_two("matmul", "a @ b: the product of matrices or vectors, whose leading dimensions broadcast.")


def where(condition: TensorLike, a: TensorLike, b: TensorLike) -> Tensor:
    """a where the boolean condition holds, and b elsewhere."""
    mask = wrap(handle_of(condition, a if isinstance(a, Tensor) else b))
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        a = wrap(handle_of(a, mask))
    return wrap(_core.where(mask._handle, operand(a, b), operand(b, a)))


def clip(x: TensorLike, min: "TensorLike | None" = None, max: "TensorLike | None" = None) -> Tensor:
    """Each value held between the limits that are given."""
    x = wrap(handle_of(x))
    if min is not None and max is not None:
        return wrap(_core.clip(x._handle, operand(min, x), operand(max, x)))
    if min is not None:
        return maximum(x, min)
    return x.copy() if max is None else minimum(x, max)


def isclose(a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    """Whether abs(a - b) <= atol + rtol * abs(b). NaN is close to nothing."""
    return wrap(_core.is_close(handle_of(a, b), handle_of(b, a), rtol, atol))


def allclose(a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol).all())


def einsum(equation: str, *operands: TensorLike) -> Tensor:
    """A sum of products in NumPy's notation, such as "bij,bjk->bik"."""
    return wrap(_core.einsum(equation, [handle_of(x, operands[0]) for x in operands]))
