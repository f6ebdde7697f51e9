import logging
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

import palettelab as pl
from palettelab.files import UserError
from palettelab.segment import predictor
from palettelab.worker import COMMANDS
from palettelab.worker.reporting import reporting
from phantoms import phantom
from random_models import untrained

SCAN = pl.Volume(phantom()[0] + 50, np.array([[0, -2, 0, 9], [3, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1.0]]))


@pytest.mark.parametrize("slab", [3000, 2**22])
@pytest.mark.parametrize("regions", [None, {"core": (5,), "whole": (1, 5)}])
def test_doubt_follows_from_the_probabilities_and_changes_no_label(monkeypatch, slab, regions):
    monkeypatch.setattr(predictor, "SLAB_VALUES", slab)
    models = [untrained(regions=regions, seed=seed) for seed in (0, 1)]
    plain, doubted = predictor.segment(models, [SCAN], True), predictor.segment(models, [SCAN], doubt=True)
    maps = np.array(list(plain.probabilities.values()), float)
    wrong = np.minimum(maps, 1 - maps).max(0) if regions else 1 - np.maximum(maps.max(0), 1 - maps.sum(0))
    assert plain.doubt is None and doubted.doubt.dtype == np.uint8 and np.ptp(doubted.doubt) > 5
    np.testing.assert_allclose(doubted.doubt, 100 * wrong, atol=0.6)
    assert np.array_equal(doubted.labels.array, plain.labels.array)


def test_progress_rises_to_one_over_all_models_and_planes():
    models, shares = [untrained(), untrained(planes="axial,coronal")], []
    predictor.segment(models, [SCAN], progress=lambda task, done: shares.append(done))
    assert shares == sorted(shares) and shares[0] < 0.1 and shares[-1] == pytest.approx(1)


def test_dropping_the_replies_ends_the_work_at_its_next_report():
    endings, threads = [], threading.active_count()

    def endless(progress):
        try:
            while True:
                progress("Counting", 0.5)
        except CancelledError:
            endings.append("stopped")

    replies = reporting(endless)
    assert next(replies) == {"event": "progress", "task": "Counting", "done": 0.5}
    replies.close()
    assert endings == ["stopped"] and threading.active_count() == threads


def test_warnings_become_cautions_once():
    def work(progress):
        for _ in range(2):
            logging.getLogger("palettelab.any").warning("%s: is odd.", "scan")
        return {"answer": 1}

    assert list(reporting(work)) == [{"event": "done", "cautions": ["scan: is odd."], "answer": 1}]


def test_the_demo_cohort_never_goes_into_a_folder_that_is_in_use(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        list(COMMANDS["demo"]({"folder": str(tmp_path), "subjects": 1}))
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
