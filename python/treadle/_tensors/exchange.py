"""From other libraries' arrays and Python's lists to the library's tensors."""

from typing import Any

from treadle import _core
from treadle._tensors.dtypes import INTEGERS, DType, as_dtype, bfloat16, complex64, float32, float64
from treadle.errors import InvalidArgumentError


def shared(producer: Any, host: bool = False) -> _core.TensorHandle:
    """A tensor in the producer's memory, which it keeps alive. Raises BufferError where that cannot be.

    With `host` it is on no device, as estimators take it.
    """
    if not hasattr(producer, "__dlpack__"):
        raise TypeError(f"A {type(producer).__name__} has no __dlpack__ method. Copy it with treadle.tensor.")
    # PyTorch marks such a view with a flag that DLPack does not carry.
    if hasattr(producer, "is_neg") and producer.is_neg():
        raise BufferError("A negated view cannot be shared. Call resolve_neg() first.")
    try:
        capsule = producer.__dlpack__(max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = producer.__dlpack__()
    return _core.from_dlpack(capsule, host)


def copied(data: Any, dtype: DType | None) -> _core.TensorHandle:
    """A contiguous tensor on the CPU, with memory of its own. Without a dtype, Python's floats become float32."""
    import numpy

    if hasattr(data, "resolve_neg"):  # PyTorch's, which NumPy cannot read in bfloat16 or on the tape
        handle = shared(data.detach().cpu().resolve_conj().resolve_neg())
    else:
        array = numpy.asarray(data)
        if array.dtype.kind not in "biufc":
            raise TypeError(f"A tensor holds numbers, but this {type(data).__name__} holds {array.dtype}.")
        if dtype is None and isinstance(data, list | tuple | float | complex) and not _holds_arrays(data):
            dtype = {"f": float32, "c": complex64}.get(array.dtype.kind)
        handle = shared(numpy.require(_readable(array, dtype), requirements=["C", "A"]))
    if dtype is not None and dtype.value != handle.dtype:
        return _core.cast(handle, dtype.value)
    return _core.unary("copy", handle)


def _holds_arrays(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return hasattr(data, "dtype")


def _readable(array: Any, wanted: DType | None) -> Any:
    """The array in this machine's byte order, and in a dtype that Treadle has."""
    if wanted is None or array.dtype.name in DType.__members__:
        return array.astype(as_dtype(array.dtype).name, copy=False)
    if wanted not in INTEGERS or array.dtype.kind != "u":
        return array.astype((float64 if wanted is bfloat16 else wanted).name)
    if array.size > 0 and array.max() >= 2**63:
        raise InvalidArgumentError(f"The value {array.max()} does not fit in {wanted}.")
    return array.astype("int64")
