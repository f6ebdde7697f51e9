"""`palettelab probe` beside a plain loop over scikit-learn's forest with n_jobs=-1, on the same splits.

    python scripts/benchmarks/probe_forests.py abide_freesurfer.csv --seeds 1

One seed is a fifth of the protocol. The command is timed with its start-up and report, and the loop without.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from joblib import cpu_count

from palettelab.probe.forest import new_forest
from palettelab.probe.protocol import split
from palettelab.probe.results import read_arrays, read_fit, read_manifest


def clocks() -> np.ndarray:
    """Seconds on the wall, and on the CPU with those of finished children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def plain_loop(results: Path) -> tuple[np.ndarray, int, float]:
    """Its time, its number of forests, and the share of its predictions that are also the command's."""
    manifest = read_manifest(results)
    [dataset], protocol = manifest.datasets, manifest.protocol
    values, spent, agreed = read_arrays(results / dataset.sets[0].file)["values"], np.zeros(2), []
    for target, seed, fold in product(dataset.targets, protocol.seeds, range(protocol.folds)):
        parts, own = split(target, protocol, seed, fold), values[target.rows]
        fit = read_fit(results / manifest.fit_file(dataset.sets[0], target, seed, fold))
        assert fit
        for train, ours in zip(parts.train, fit.predicted, strict=True):
            start = clocks()
            forest = new_forest(target, protocol.trees, seed, fold).set_params(n_jobs=-1)
            theirs = forest.fit(own[train], target.truth[train]).predict(own[[*parts.test, *parts.held_out]])
            spent += clocks() - start
            agreed.append(np.isclose(ours, theirs).mean())
    return spent, len(agreed), float(np.mean(agreed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path, help="with the subjects, the targets and the features")
    parser.add_argument("--targets", default="sex, diagnosis, age")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trees", type=int, default=200)
    given = parser.parse_args()
    table = str(given.table.absolute())
    with tempfile.TemporaryDirectory() as scratch:
        file, results = Path(scratch, "probe.yaml"), Path(scratch, "results")
        settings = {"targets": given.targets, "seeds": list(range(given.seeds)), "trees": given.trees}
        file.write_text(json.dumps({"participants": table, "features": table, **settings}), "utf-8")
        start = clocks()
        command = [sys.executable, "-m", "palettelab", "probe", str(file), "-o", str(results)]
        subprocess.run(command, check=True, capture_output=True)
        ours = clocks() - start
        theirs, forests, agreed = plain_loop(results)
    print(f"{forests} forests on {cpu_count()} cores; {agreed:.2%} of the predictions are the same.\n")
    print("| | Time | Cores busy |\n|---|---|---|")
    for name, (wall, cpu) in {"`palettelab probe`": ours, "a loop with `n_jobs=-1`": theirs}.items():
        print(f"| {name} | {wall:.1f} s | {cpu / wall:.2f} |")
    print(f"\nThe loop takes {theirs[0] / ours[0]:.2f} times as long.")


if __name__ == "__main__":
    main()
