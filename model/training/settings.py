"""The settings of a training run: one declaration gives the flag, the YAML key, the help and the check."""

import difflib
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError, without_secrets
from photo2strokes.common.home import demo_data, local_runs
from photo2strokes.model.family import SIZE_NAMES
from photo2strokes.model.recipes import DEFAULT_RECIPE, RECIPES

DEFAULT_NAME = "photo2strokes"


@dataclass(frozen=True)
class Workers:
    """The min and max number of workers. If they differ, the run is elastic: it grows and shrinks with the cluster."""

    minimum: int
    maximum: int

    @classmethod
    def parse(cls, text: str) -> Self:
        minimum, dash, maximum = text.replace(":", "-").partition("-")
        return cls(int(minimum), int(maximum if dash else minimum))

    def __str__(self) -> str:
        return str(self.minimum) if self.minimum == self.maximum else f"{self.minimum}:{self.maximum}"


@dataclass(frozen=True)
class _Rule:
    wanted: str
    convert: Callable[[str], Any]
    accepts: Callable[[Any], object]


def _one_of(*choices: str) -> _Rule:
    return _Rule(f"one of {', '.join(choices)}", str, choices.__contains__)


COUNT = _Rule("a whole number from 1 up", int, lambda value: value >= 1)
_SEED = _Rule("a whole number from 0 to 2^32 − 1", int, lambda value: 0 <= value < 2**32)
_POSITIVE = _Rule("a number above 0", float, lambda value: 0 < value < math.inf)
_WEIGHT = _Rule("a number from 0 up", float, lambda value: 0 <= value < math.inf)
_WORKERS = _Rule("a number from 1 up, or a range such as 2:8", Workers.parse, lambda w: 1 <= w.minimum <= w.maximum)
# A URL may hold no secrets, as settings are printed and stored.
URL = _Rule("a path, or a URL without keys or a password", str, lambda url: url and without_secrets(url) == url)
_NAME = _Rule("letters, digits, '-', '_' and '.'", str, re.compile(r"\w[\w.-]{0,99}", re.ASCII).fullmatch)


def _setting(default: Any, rule: _Rule, help: str) -> Any:
    return field(default=default, metadata={"rule": rule, "help": help})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings as requested. None stands for a default that depends on the cluster or on other settings."""

    data: str | None = _setting(None, URL, "a packed data set (default: $PHOTO2STROKES_DATA, or a demo set)")
    recipe: str | None = _setting(None, _one_of(*RECIPES), f"{', '.join(RECIPES)} (default: the first)")
    size: str | None = _setting(
        None, _one_of(*SIZE_NAMES), "tiny, small or full (default: small; on GPUs full for paper)"
    )
    steps: int | None = _setting(None, COUNT, "training steps (default: by size)")
    minutes: float | None = _setting(None, _POSITIVE, "train for this many minutes, in place of --steps")
    batch: int | None = _setting(None, COUNT, "samples per step, over all workers (default: by size and workers)")
    workers: Workers | None = _setting(
        None, _WORKERS, "a number, or MIN:MAX (default: one per GPU, or one per core up to 8)"
    )
    cores: int | None = _setting(None, COUNT, "CPU cores per worker (default: divided evenly, up to 8)")
    device: str | None = _setting(None, _one_of("cpu", "cuda"), "cpu or cuda (default: cuda if the cluster has it)")
    fast: str = _setting(
        "on",
        _one_of("on", "off", "experimental"),
        "off runs eagerly in float32; experimental uses a CUDA graph for every family",
    )
    alpha: float | None = _setting(None, _WEIGHT, "α, the weight of the KL in each VAE (default: by recipe)")
    lambda_: float | None = _setting(None, _WEIGHT, "λ, the weight of VAE and painted terms (default: by recipe)")
    gamma: float | None = _setting(None, _WEIGHT, "γ, the weight of Cycle+ (default: by recipe)")
    learning_rate: float | None = _setting(None, _POSITIVE, "the peak learning rate (default: by size)")
    seed: int = _setting(0, _SEED, "fixes the initial weights, the order of the data and all noise")
    validations: int | None = _setting(None, COUNT, "how many times per run to validate and save (default: by recipe)")
    init: str | None = _setting(None, URL, "a model to start from, such as builtin; it sets the recipe and the size")
    name: str = _setting(DEFAULT_NAME, _NAME, "the registered model and MLflow experiment")
    storage: str | None = _setting(
        None, URL, "where checkpoints go (default: $PHOTO2STROKES_STORAGE, or the home folder)"
    )
    cache: float | None = _setting(None, _WEIGHT, "GB of remote shards to keep on each node's disk (default: none)")

    def __post_init__(self) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not None or declared.default is not None:
                object.__setattr__(self, declared.name, checked(declared.name, declared.metadata["rule"], value))
        if self.steps and self.minutes:
            raise InputError("give --steps or --minutes, not both")
        if self.batch and self.workers and self.batch < self.workers.maximum:
            raise InputError(f"--batch {self.batch} is global, and too few for {self.workers.maximum} workers")

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Builds settings from values under their public names, as `public` gives them; numbers may be text."""
        known = {public_name(declared.name): declared.name for declared in fields(cls)}
        for name in given.keys() - known.keys():
            close = "".join(f"; did you mean {match!r}?" for match in difflib.get_close_matches(name, known, 1))
            raise InputError(f"there is no setting {name!r}{close}")
        return cls(**{known[name]: value for name, value in given.items()})

    def public(self) -> dict[str, Any]:
        return _public(self)

    @property
    def data_url(self) -> str:
        return storage.absolute(checked("data", URL, self.data or os.environ.get("PHOTO2STROKES_DATA") or demo_data()))

    @property
    def storage_url(self) -> str:
        place = self.storage or os.environ.get("PHOTO2STROKES_STORAGE") or local_runs()
        return storage.absolute(checked("storage", URL, place))

    def resolved(self, device: str = "cpu", workers: int = 1, cores: int = 1) -> "ResolvedSettings":
        """Fills in the defaults that follow from the recipe, and from the hardware at the start."""
        span, recipe = self.workers or Workers(workers, workers), self.recipe or DEFAULT_RECIPE
        family = RECIPES[recipe].family
        size = self.size or (family.default_gpu_size if device == "cuda" else "small")
        preset = family.presets[size]
        defaults = {
            name: getattr(preset, name) for name in ("learning_rate", "alpha", "lambda_", "gamma", "validations")
        }
        defaults |= {"steps": math.inf if self.minutes else preset.steps, "minutes": math.inf}
        defaults |= {"recipe": recipe, "size": size, "batch": max(preset.batch_per_worker * workers, span.maximum)}
        defaults |= {"workers": span, "cores": cores, "device": device, "init": None, "cache": 0.0}
        given = {name: value for name, value in vars(self).items() if value is not None}
        given.update(data=self.data_url, storage=self.storage_url)
        return ResolvedSettings(**defaults | given)


@dataclass(frozen=True, kw_only=True)
class ResolvedSettings:
    """The settings in force, which is all that the workers and the loop see."""

    data: str
    recipe: str
    size: str
    steps: float
    """Infinite if `minutes` limits the run, and the reverse."""
    minutes: float
    batch: int
    workers: Workers
    cores: int
    device: str
    fast: str
    alpha: float
    lambda_: float
    gamma: float
    learning_rate: float
    seed: int
    validations: int
    init: str | None
    name: str
    storage: str
    cache: float

    def public(self) -> dict[str, Any]:
        return _public(self)


def _public(settings: Settings | ResolvedSettings) -> dict[str, Any]:
    """Returns the values that are set, under the names of their flags and YAML keys."""
    return {public_name(name): value for name, value in vars(settings).items() if value not in (None, math.inf)}


def public_name(field_name: str) -> str:
    return field_name.rstrip("_")


def flag(field_name: str) -> str:
    return "--" + public_name(field_name).replace("_", "-")


def checked(name: str, rule: _Rule, value: object) -> Any:
    """Returns the value as the rule converts it, or raises an InputError that names the flag."""
    try:
        if (
            value is not None
            and not isinstance(value, list | dict)
            and rule.accepts(result := rule.convert(str(value)))
        ):
            return result
    except ValueError:
        pass
    raise InputError(f"{flag(name)} must be {rule.wanted}, not {without_secrets(repr(value))}")
