import json
import subprocess
import sys

import numpy as np
import pytest

import palettelab as pl
from palettelab.worker.arrays import save
from phantoms import phantom


@pytest.mark.parametrize("kind", [np.float32, np.uint8, np.int32])
def test_arrays_of_any_order_are_saved_with_i_fastest(tmp_path, kind):
    array = np.random.default_rng(0).integers(0, 200, (5, 37, 18)).astype(kind)
    for view in (array, array.T, array[::-1, :, ::-1], array.transpose(1, 0, 2), array[..., :1]):
        loaded = np.load(save(view, tmp_path / "array.npy"))
        assert np.array_equal(loaded, view) and loaded.dtype == kind and loaded.flags.f_contiguous


def test_the_worker_survives_a_fault_drops_stale_work_and_ends_with_its_input(tmp_path):
    image = phantom()[0]
    np.save(tmp_path / "ü.npy", image)
    source = {"file": str(tmp_path / "ü.npy"), "affine": np.eye(4).tolist(), "name": "scan"}
    request = {"command": "preview", "key": "a", "recipe": "palette", "edits": {}, "others": [], "seeds": [3]}
    request |= {"blur": True, "as_trained": False, "stages": False, "device": "cpu"}
    request |= {"folder": str(tmp_path), "sheet": None}
    command = [sys.executable, "-m", "palettelab.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def ask(**changes):
            print(json.dumps(request | changes), file=worker.stdin, flush=True)
            return (reply for line in worker.stdout if (reply := json.loads(line))["id"] == changes["id"])

        assert "Did you mean 'palette'" in next(ask(id=1, recipe="palete"))["message"]
        assert next(ask(id=2))["cold"]
        endless = ask(id=3, image=source, labels=None, seeds=list(range(10**5)))
        assert next(endless)["event"] == "variant"
        assert "gin" in next(ask(id=4, command="recipes", aside=True))["recipes"]
        assert next(endless)["event"] == "variant"
        (tmp_path / "ü.npy").unlink()
        replies = ask(id=5)
        variant = next(replies)
        assert abs(variant["ngf"] - pl.ngf(image, np.load(variant["files"]["image"]))) < 1e-6
        assert next(replies)["event"] == "done"
        assert next(ask(id=6, key="b"))["cold"]
        worker.stdin.close()
        assert worker.wait(30) == 0
