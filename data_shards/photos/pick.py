"""A user's pick of a photo's subject: a box around it, or points on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from photo2strokes.common.errors import InputError

MAX_POINTS = 16


@dataclass(frozen=True)
class Pick:
    box: tuple[float, ...] = ()
    """Left, top, right and bottom."""
    points: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def of(cls, box: ArrayLike | None = None, point: ArrayLike | None = None) -> Self:
        """Checks a user's values, which are in pixels of the upright photo. `point` is one x, y or several."""
        corners, points = _numbers("box", box), _numbers("point", point)
        if len(corners) not in (0, 4) or not (corners[:2] < corners[2:]).all():
            raise InputError(f"the box must be left, top, right, bottom, in that order, not {corners.tolist()}")
        if len(points) % 2 or len(points) > 2 * MAX_POINTS:
            raise InputError(f"a point must be x, y, and there may be {MAX_POINTS} at most")
        return cls._from_arrays(corners, points)

    def __bool__(self) -> bool:
        return bool(self.box or self.points)

    def within(self, low: ArrayLike, high: ArrayLike) -> Self:
        """Returns the pick in fractions of the rectangle with these corners. Raises ValueError if it lies outside."""
        box, points = ((np.reshape(p, (-1, 2)) - low) / np.subtract(high, low) for p in (self.box, self.points))
        if (abs(points - 0.5) > 0.5).any() or (box[:1] >= 1).any() or (box[1:] <= 0).any():
            raise ValueError("the box or a point lies outside it")
        return self._from_arrays(box.clip(0, 1), points)

    def bounds(self) -> np.ndarray:
        """Returns the box that holds the subject, for a pick in fractions. Points alone say nothing of its size."""
        corners = np.vstack([np.reshape(self.box or (0, 0, 1, 1), (2, 2)), np.reshape(self.points, (-1, 2))])
        return np.concatenate([corners.min(0), corners.max(0)])

    @classmethod
    def _from_arrays(cls, box: np.ndarray, points: np.ndarray) -> Self:
        return cls(tuple(box.ravel().tolist()), tuple(map(tuple, points.reshape(-1, 2).tolist())))


NO_PICK = Pick()


def _numbers(name: str, given: ArrayLike | None) -> np.ndarray:
    try:
        return np.asarray_chkfinite(() if given is None else given, float).ravel()
    except (TypeError, ValueError):
        raise InputError(f"the {name} must be numbers, not {given!r}") from None
