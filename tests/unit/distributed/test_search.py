"""What a sweep would try, and how many trials at once."""

import math

import pytest

from photo2strokes.distributed.runtime import capacity
from photo2strokes.distributed.runtime.capacity import NodeGroup
from photo2strokes.distributed.sweep.search import Search
from photo2strokes.model.training.settings import Settings
from tests.support.helpers import assert_refused, command


def test_weights_that_are_not_given_are_searched_around_the_recipes_defaults():
    search, shared = Search.split({"alpha": "0.5", "learning_rate": "1e-4:1e-2", "recipe": "paper"})
    ranges = search.resolved(Settings.parse(shared).resolved()).ranges
    assert ranges == {"lambda": (30, 3000), "gamma": (5, 500), "learning_rate": (0.0001, 0.01)}


@pytest.mark.parametrize("seed", [0, 1])
def test_the_opening_has_the_defaults_and_then_every_part_of_every_range(seed):
    settings = Settings(seed=seed).resolved()
    defaults, *spread = Search.split({})[0].resolved(settings).opening(settings)
    assert defaults == {"alpha": 0.2, "lambda": 60, "gamma": 30}
    parts = [[int(3 * math.log10(10 * trial[name] / usual)) for trial in spread] for name, usual in defaults.items()]
    assert [sorted(each) for each in parts] == [list(range(6))] * 3 and parts[0] != parts[1] != parts[2]
    assert len({str(trial) for trial in Search.split({"trials": 2})[0].resolved(settings).opening(settings)}) == 2
    (only,) = Search.split({"trials": 1, "alpha": "1:10000"})[0].opening(settings)
    assert only["alpha"] in (10, 1000)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--alpha 0:1", "0 < LOW < HIGH"),
        ("--gamma 9:1", "0 < LOW < HIGH"),
        ("--lambda 1:x", "--lambda must be a number"),
        ("--trials 0", "--trials must be a whole number"),
        ("--alpha 1 --lambda 1 --gamma 1", "nothing to search"),
    ],
)
def test_a_bad_search_is_refused(flags, words):
    assert_refused(command("sweep", *flags.split()), words)


@pytest.mark.parametrize(
    ("nodes", "asked", "expected"),
    [
        ([NodeGroup(2, 0)], {}, ("1", 1, 2)),
        ([NodeGroup(2, 0)], {"workers": 2}, ("2", 1, 1)),
        ([NodeGroup(64, 0)], {}, ("1", 8, 8)),
        ([NodeGroup(0, 0), NodeGroup(8, 1)], {}, ("1", 8, 1)),
        ([NodeGroup(0, 0), NodeGroup(8, 1, count=5)], {"workers": 2}, ("2", 8, 2)),
    ],
)
def test_no_more_trials_run_at_once_than_have_room(nodes, asked, expected):
    plan = capacity.plan(Settings(**asked), nodes, trials_at_once=8)
    assert (str(plan.settings.workers), plan.settings.cores, plan.trials_at_once) == expected
