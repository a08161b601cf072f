"""The settings of a training run: one declaration gives the flag, the YAML key, the help and the check."""

import difflib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from photo2strokes.data_shards.errors import InputError
from photo2strokes.model.sizes import SIZES

RECIPE_NAMES = ("paper", "paper-no-translator", "paper-no-edge", "paper-no-cycle", "pix2seq", "shortcut-cycle")
DEFAULT_NAME = "photo2strokes"
DEFAULT_MODEL = f"models:/{DEFAULT_NAME}@champion"
TEMPERATURE = 0.1  # of drawing; training draws at 1

# Batch for each worker, steps and learning rate, where the user gives none.
_DEFAULTS_BY_SIZE = {"tiny": (8, 200, 3e-3), "small": (16, 5_000, 3e-3), "full": (100, 5_000, 1e-3)}


@dataclass(frozen=True)
class _Rule:
    wanted: str
    convert: Callable[[str], Any]
    accepts: Callable[[Any], object]


def _one_of(*choices: str) -> _Rule:
    return _Rule(f"one of {', '.join(choices)}", str, choices.__contains__)


_COUNT = _Rule("a whole number from 1 up", int, lambda value: value >= 1)
_SEED = _Rule("a whole number from 0 to 2^32 − 1", int, lambda value: 0 <= value < 2**32)
_POSITIVE = _Rule("a number above 0", float, lambda value: 0 < value < math.inf)
_WEIGHT = _Rule("a number from 0 up", float, lambda value: 0 <= value < math.inf)
_TEXT = _Rule("a path or URL", str, bool)
_NAME = _Rule("letters, digits, '-', '_' and '.'", str, re.compile(r"\w[\w.-]{0,99}", re.ASCII).fullmatch)


def _setting(default: Any, rule: _Rule, help: str) -> Any:
    return field(default=default, metadata={"rule": rule, "help": help})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None stands for a default that depends on the cluster or on other settings."""

    data: str | None = _setting(None, _TEXT, "a packed data set (default: $PHOTO2STROKES_DATA, or a demo set)")
    recipe: str | None = _setting(None, _one_of(*RECIPE_NAMES), f"{', '.join(RECIPE_NAMES)} (default: the first)")
    size: str | None = _setting(None, _one_of(*SIZES), "tiny, small or full (default: full on GPUs, else small)")
    steps: int | None = _setting(None, _COUNT, "how many updates (default: by size)")
    minutes: float | None = _setting(None, _POSITIVE, "train for this long instead")
    batch: int | None = _setting(None, _COUNT, "samples a step, over all workers (default: by size and workers)")
    workers: int | None = _setting(None, _COUNT, "data-parallel workers (default: one a GPU, or one a core)")
    cores: int | None = _setting(None, _COUNT, "CPU cores for each worker (default: its share, up to 8)")
    device: str | None = _setting(None, _one_of("cpu", "cuda"), "cpu or cuda (default: cuda if the cluster has it)")
    capture: str | None = _setting(
        None, _one_of("on", "off"), "whether a GPU's step is compiled into a CUDA graph (default: on)"
    )
    alpha: float = _setting(0.03, _WEIGHT, "α, the weight of the KL in each VAE")
    lambda_: float = _setting(300.0, _WEIGHT, "λ, the weight of the two VAEs")
    gamma: float = _setting(50.0, _WEIGHT, "γ, the weight of Cycle+")
    learning_rate: float | None = _setting(None, _POSITIVE, "Adam's peak rate (default: by size)")
    seed: int = _setting(0, _SEED, "fixes the first weights, the order of the data and all noise")
    validations: int = _setting(20, _COUNT, "how often in the run to score and save the model")
    init: str | None = _setting(None, _TEXT, "a model to start from, which gives the recipe and the size")
    name: str = _setting(DEFAULT_NAME, _NAME, "the registered model and MLflow experiment")
    storage: str | None = _setting(None, _TEXT, "where checkpoints go (default: $PHOTO2STROKES_STORAGE)")

    def __post_init__(self) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not None or declared.default is not None:
                object.__setattr__(self, declared.name, _checked(declared.name, declared.metadata["rule"], value))
        if self.steps and self.minutes:
            raise InputError("give --steps or --minutes, not both")
        if self.batch and self.workers and self.batch < self.workers:
            raise InputError(f"--batch {self.batch} is global, and too few for {self.workers} workers")

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """From values under their public names, as `public` gives them; numbers may be text."""
        known = {public_name(declared.name): declared.name for declared in fields(cls)}
        for name in given.keys() - known.keys():
            close = "".join(f"; did you mean {match!r}?" for match in difflib.get_close_matches(name, known, 1))
            raise InputError(f"there is no setting {name!r}{close}")
        return cls(**{known[name]: value for name, value in given.items()})

    def public(self) -> dict[str, Any]:
        return {public_name(name): value for name, value in asdict(self).items() if value is not None}

    def completed(self, device: str, workers: int) -> Self:
        """With the defaults that follow from the hardware."""
        size = self.size or ("full" if device == "cuda" else "small")
        batch_each, steps, learning_rate = _DEFAULTS_BY_SIZE[size]
        return replace(
            self,
            device=device,
            workers=workers,
            size=size,
            recipe=self.recipe or RECIPE_NAMES[0],
            batch=self.batch or batch_each * workers,
            steps=self.steps or (None if self.minutes else steps),
            learning_rate=self.learning_rate or learning_rate,
        )


def public_name(field_name: str) -> str:
    return field_name.rstrip("_")


def flag(field_name: str) -> str:
    return "--" + public_name(field_name).replace("_", "-")


def _checked(name: str, rule: _Rule, value: object) -> Any:
    try:
        if (
            value is not None
            and not isinstance(value, list | dict)
            and rule.accepts(result := rule.convert(str(value)))
        ):
            return result
    except ValueError:
        pass
    raise InputError(f"{flag(name)} must be {rule.wanted}, not {value!r}")
