"""Pickled arrays, read without running anything that the pickle names.

Not even NumPy's own classes are called: a pickle can make them treat its bytes as addresses.
"""

import io
import pickle
import pickletools
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np


def unpickled(content: bytes) -> Any:
    """Pass what it holds to `array_of`. Raises ValueError."""
    try:
        # This also checks every length against the content, before memory is set aside for it.
        for opcode, place, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and isinstance(place, int) and place > len(content):
                raise ValueError("it is damaged")
        return _ArraysOnly(io.BytesIO(content), encoding="latin1").load()  # Python 2 wrote arrays' bytes as text
    except (pickle.UnpicklingError, AttributeError, LookupError, TypeError, OverflowError, MemoryError) as error:
        raise ValueError(str(error) or "it is damaged") from error


def check_repeats(items: Iterable[Any], size: int) -> None:
    """A small pickle can name one large array any number of times."""
    contents = (
        item.state[-1] for item in items if isinstance(item, _Array) and isinstance(item.state, tuple) and item.state
    )
    if sum(len(content) for content in contents if isinstance(content, Sized)) > max(2**25, 4 * size):
        raise ValueError("it repeats its arrays to many times its size")


def array_of(item: Any) -> Any:
    """An array of numbers, or for an array of objects a list of such items. Raises ValueError."""
    if not isinstance(item, _Array):
        raise ValueError("not an array")
    try:
        _, shape, kind, is_fortran, data = item.state
        if kind.code.startswith("O"):
            return list(data)
        content = data.encode("latin1") if isinstance(data, str) else data
        if kind.code[0] not in "fiub" or not kind.code[1:].isdecimal():
            raise ValueError("not an array of numbers")
        return np.frombuffer(content, kind.state[1] + kind.code).reshape(shape, order="F" if is_fortran else "C")
    except (AttributeError, LookupError, TypeError, OverflowError, SyntaxError) as error:
        raise ValueError("a damaged array") from error


class _Array:
    def __init__(self, *_: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Kind(_Array):
    def __init__(self, code: str, *_: Any) -> None:
        self.code = code


def _from_buffer(content: bytes, kind: _Kind, shape: tuple[int, ...], order: str) -> _Array:
    (array := _Array()).state = (1, shape, kind, order == "F", content)
    return array


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[str, Any] = {  # new functions each time, as a pickle can set attributes on them
            "numpy.ndarray": lambda *_: None,
            "numpy.dtype": lambda *given: _Kind(*given),
            "numpy._core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy._core.numeric._frombuffer": lambda *given: _from_buffer(*given),
            "_codecs.encode": lambda text, _: text,  # how protocol 2 holds bytes
            "__builtin__.bytes": lambda: b"",
        }
        if (known := f"{module.replace('numpy.core.', 'numpy._core.')}.{name}") not in stand_ins:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are read")
        return stand_ins[known]
