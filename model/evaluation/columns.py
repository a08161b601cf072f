"""The headings and number formats of the evaluation table, on the terminal and in the report."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    layout: str
    factor: float = 1

    def value(self, row: dict[str, Any]) -> str:
        return "–" if row.get(self.key) is None else format(self.factor * row[self.key], self.layout)

    def interval(self, row: dict[str, Any]) -> str:
        return " to ".join(format(self.factor * end, self.layout) for end in row["intervals"].get(self.key, ()))


COLUMNS = (
    Column("retrieval_at_1", "Retrieval @1 %", ".1f", 100),
    Column("retrieval_at_5", "Retrieval @5 %", ".1f", 100),
    Column("retrieval_at_10", "Retrieval @10 %", ".1f", 100),
    Column("recognition_at_1", "Recognition @1 %", ".1f", 100),
    Column("recognition_at_10", "Recognition @10 %", ".1f", 100),
    Column("contour_f", "F-measure", ".3f"),
    Column("iou", "Subject's IoU", ".3f"),
    Column("iou_under_half", "Under 0.5 %", ".1f", 100),
    Column("kid", "KID", "z.2f"),
    Column("edge_distance", "To edges %", ".1f", 100),
    Column("retraced", "Drawn twice %", ".1f", 100),
    Column("abandoned", "Abandoned %", ".1f", 100),
    Column("median_strokes", "Strokes", "g"),
    Column("median_points", "Points", "g"),
    Column("validation_score", "Validation score", ".3f"),
    Column("silhouette", "Imagined: silhouette %", ".0f", 100),
    Column("silhouette_by_chance", "by chance %", ".0f", 100),
    Column("photo_kid", "KID to photos", "z.2f"),
)


def measured(rows: list[dict[str, Any]]) -> list[Column]:
    return [column for column in COLUMNS if any(row.get(column.key) is not None for row in rows)]
