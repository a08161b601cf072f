"""Reads pickled NumPy arrays without running any code that the pickle names.

Not even NumPy's own classes are called: a pickle can make them treat its bytes as addresses.
"""

import io
import pickle
import pickletools
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np


def unpickled(content: bytes) -> Any:
    """Unpickles safely, with placeholders for arrays, which `array_of` converts. Raises ValueError."""
    try:
        # This also checks every length against the content, before memory is allocated for it.
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(content):
                raise ValueError("it is damaged")
        return _ArraysOnly(io.BytesIO(content), encoding="latin1").load()  # Python 2 wrote arrays' bytes as text
    except (pickle.UnpicklingError, AttributeError, LookupError, TypeError, OverflowError, MemoryError) as error:
        raise ValueError(str(error) or "it is damaged") from error


def check_repeats(items: Iterable[Any], size: int) -> None:
    """Raises ValueError if the arrays far exceed the pickle's `size`: it can refer to one array many times."""
    contents = (
        item.state[-1] for item in items if isinstance(item, _Array) and isinstance(item.state, tuple) and item.state
    )
    if sum(len(content) for content in contents if isinstance(content, Sized)) > max(2**25, 4 * size):
        raise ValueError("it repeats its arrays to many times its size")


def array_of(item: Any) -> Any:
    """Converts a placeholder to a numeric array, or an object array to a list of its items. Raises ValueError."""
    if not isinstance(item, _Array):
        raise ValueError("not an array")
    try:
        _, shape, dtype, is_fortran, data = item.state
        if dtype.code.startswith("O"):
            return list(data)
        content = data.encode("latin1") if isinstance(data, str) else data
        if dtype.code[0] not in "fiub" or not dtype.code[1:].isdecimal():
            raise ValueError("not an array of numbers")
        return np.frombuffer(content, dtype.state[1] + dtype.code).reshape(shape, order="F" if is_fortran else "C")
    except (AttributeError, LookupError, TypeError, OverflowError, SyntaxError) as error:
        raise ValueError("a damaged array") from error


class _Array:
    def __init__(self, *_: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(_Array):
    def __init__(self, code: str, *_: Any) -> None:
        self.code = code


def _from_buffer(content: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    (array := _Array()).state = (1, shape, dtype, order == "F", content)
    return array


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[str, Any] = {  # new functions each time, as a pickle can set attributes on them
            "numpy.ndarray": lambda *_: None,
            "numpy.dtype": lambda *given: _Dtype(*given),
            "numpy._core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy._core.numeric._frombuffer": lambda *given: _from_buffer(*given),
            "_codecs.encode": lambda text, _: text,  # how protocol 2 holds bytes
            "__builtin__.bytes": lambda: b"",
        }
        if (known := f"{module.replace('numpy.core.', 'numpy._core.')}.{name}") not in stand_ins:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are read")
        return stand_ins[known]
