"""A data set's manifest.json: its preprocessing, and every shard's count, size and hash."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any, Literal

from photo2strokes.common.versioned import Format
from photo2strokes.data_shards.preprocessing import Preprocessing

FORMAT = Format("data set", 1, "manifest.json")

SPLITS = ("train", "validation", "test")
Kind = Literal["photos", "sketches", "links"]
KINDS: tuple[Kind, ...] = ("photos", "sketches", "links")
Need = Literal["photos", "edges", "pairs", "synthetic_photos", "exercises", "rollouts", "traces"]
"""What a loss term may need besides sketches. Synthetic photos are painted from sketches, so every set has them."""


@dataclass(frozen=True)
class Shard:
    split: str
    kind: Kind
    file: str
    count: int
    size: int
    sha256: str


@dataclass(frozen=True)
class Manifest:
    url: str
    preprocessing: Preprocessing
    shards: tuple[Shard, ...]

    @classmethod
    def read(cls, url: str) -> "Manifest":
        def build(fields: dict[str, Any]) -> Manifest:
            shards = tuple(Shard(**shard) for shard in fields["shards"])
            return cls(url, Preprocessing(**fields["preprocessing"]), shards)

        return FORMAT.read(url, build)

    def write(self) -> None:
        FORMAT.write(self.url, self._content())

    def of(self, split: str, kind: Kind) -> tuple[Shard, ...]:
        return tuple(shard for shard in self.shards if (shard.split, shard.kind) == (split, kind))

    def count(self, split: str, kind: Kind) -> int:
        return sum(shard.count for shard in self.of(split, kind))

    def counts(self) -> dict[str, dict[Kind, int]]:
        return {split: {kind: self.count(split, kind) for kind in KINDS} for split in SPLITS}

    @property
    def has_photos(self) -> bool:
        return self.count("train", "photos") > 0

    @property
    def hash(self) -> str:
        """Returns a hash of the set's content, which does not depend on where the set is stored."""
        return hashlib.sha256(json.dumps(self._content(), sort_keys=True).encode()).hexdigest()

    def _content(self) -> dict[str, Any]:
        return {"preprocessing": asdict(self.preprocessing), "shards": [asdict(s) for s in self.shards]}
