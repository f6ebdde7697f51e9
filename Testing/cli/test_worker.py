import json
import subprocess
import sys

import numpy as np

import palettelab as pl
from phantoms import phantom


def test_the_worker_survives_a_fault_drops_stale_work_and_ends_with_its_input(tmp_path):
    image = phantom()[0]
    np.save(tmp_path / "ü.npy", image)
    source = {"file": str(tmp_path / "ü.npy"), "affine": np.eye(4).tolist(), "name": "scan"}
    request = {"command": "preview", "image": source, "labels": None, "recipe": "palette", "seeds": [3]}
    request |= {
        "blur": True,
        "as_trained": False,
        "device": "cpu",
        "folder": str(tmp_path),
        "sheet": None,
        "verify": [],
    }
    command = [sys.executable, "-m", "palettelab.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def ask(**changes):
            print(json.dumps(request | changes), file=worker.stdin, flush=True)
            return (json.loads(line) for line in worker.stdout)

        assert "Did you mean 'palette'" in next(ask(id=1, recipe="palete"))["message"]
        assert next(ask(id=2, seeds=list(range(10**5))))["event"] == "variant"
        replies = ask(id=3)
        variant = next(reply for reply in replies if reply["id"] == 3)
        assert abs(variant["ngf"] - pl.ngf(image, np.load(variant["files"]["image"]))) < 1e-6
        assert next(replies)["event"] == "done"
        worker.stdin.close()
        assert worker.wait(30) == 0
