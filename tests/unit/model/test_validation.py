"""The validation score must not be fooled."""

import numpy as np
import pytest

from photo2strokes import Sketcher
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.evaluation.geometry import edge_trace
from photo2strokes.model.training.validation import Validator
from tests.support.helpers import public_data


def test_blanks_dots_and_runaway_lines_score_nothing(data):
    validator = Validator(data)
    for strokes in ([], [np.float32([(0.5, 0.5)])], [np.float32([(0, 0), (1e6, 1e6)])]):
        assert 0 <= validator.score([[Sketch(tuple(strokes))] * len(validator.photos)]).value < 0.01


def test_fidelity_is_1_for_a_photos_own_edges_and_at_chance_for_one_drawing_of_all(data):
    validator = Validator(data)
    assert validator.score([validator.targets]).fidelity == pytest.approx(1)
    assert validator.score([validator.targets[:1] * len(validator.targets)]).fidelity == pytest.approx(np.exp(-3))


@public_data
def test_people_beat_tracing_and_drawings_of_the_wrong_photo(chairs):
    validator, pairs = Validator(chairs), shards.read_pairs(chairs, "validation", 64)
    own = [np.flatnonzero(pairs.owners == photo) for photo in range(len(pairs.photos))]
    stored = zip(*(shards.read_sketches(chairs, "validation", fine=fine) for fine in (False, True)), strict=True)
    as_drawn = {coarse.rows().tobytes(): fine for coarse, fine in stored}
    people = [[as_drawn[pairs.sketches[each[turn % len(each)]].rows().tobytes()] for each in own] for turn in range(3)]
    cheats = {
        "wrong photo": [row[1:] + row[:1] for row in people],
        "stored edges": [validator.targets],
        "trace": [[edge_trace(photo) for photo in validator.photos]],
    }
    for name, tries in cheats.items():
        assert validator.score(tries).value < 0.5 * validator.score(people).value, name


@public_data
def test_a_pen_that_slips_scores_below_a_steady_one(chairs):
    validator, random = Validator(chairs), np.random.default_rng(0)
    steady = validator.tries(Sketcher.load("builtin-spatial").model)
    slipping = [[hand.bent(sketch, 0.008, 40, random) for sketch in row] for row in steady]
    assert validator.score(slipping).value < validator.score(steady).value
