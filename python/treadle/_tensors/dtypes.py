"""Element types, under NumPy's names."""

import enum
import sys
from typing import Any, TypeAlias

from treadle.errors import InvalidArgumentError

__all__ = [
    "DType",
    "bfloat16",
    "bool_",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
]


class DType(enum.Enum):
    """The type of a tensor's values. A function that takes one also takes its name, or NumPy's or PyTorch's dtype."""

    float64 = "f64"
    float32 = "f32"
    float16 = "f16"
    bfloat16 = "bf16"
    int64 = "i64"
    int32 = "i32"
    int16 = "i16"
    int8 = "i8"
    uint8 = "u8"
    bool = "bool"
    complex64 = "c64"
    complex128 = "c128"

    def __repr__(self) -> str:
        return f"treadle.{self.name}" + ("_" if self is DType.bool else "")

    def __str__(self) -> str:
        return self.name


float64, float32, float16, bfloat16 = DType.float64, DType.float32, DType.float16, DType.bfloat16
int64, int32, int16, int8, uint8 = DType.int64, DType.int32, DType.int16, DType.int8, DType.uint8
bool_, complex64, complex128 = DType.bool, DType.complex64, DType.complex128

INTEGERS = (int64, int32, int16, int8, uint8)
WHOLE = (*INTEGERS, bool_)
COMPLEX = (complex64, complex128)
BY_CODE = {dtype.value: dtype for dtype in DType}

DTypeLike: TypeAlias = Any


def as_dtype(given: DTypeLike) -> DType:
    """The DType that `given` names."""
    if isinstance(given, DType):
        return given
    name = str(given).removeprefix("torch.")
    if isinstance(given, type):
        name = {float: "float64", int: "int64", complex: "complex128"}.get(given, given.__name__)
    elif "numpy" in sys.modules and isinstance(given, sys.modules["numpy"].dtype):
        name = given.name
    if name not in DType.__members__:
        raise InvalidArgumentError(f"Treadle has no dtype {name}. It has {', '.join(DType.__members__)}.")
    return DType[name]
