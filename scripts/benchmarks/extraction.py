"""Time and peak memory of feature extraction against the number of scans, and the time of a second run.

    python scripts/benchmarks/extraction.py COHORT [--scans 10 40] [--model FOLDER] [--sheet FILE]

Each size runs in a new process on one thread: CNN3D under `none` and `built-in`. Peak memory needs Linux.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from palettelab.data.layouts import read_cohort
from palettelab.files.progress import silent
from palettelab.probe.encoders.choice import EncoderChoice
from palettelab.probe.extract import Extraction
from palettelab.probe.preprocess.settings import Preprocessing
from palettelab.runs.local import run_here


def measure(options: argparse.Namespace, count: int) -> str:
    scans = read_cohort(options.cohort).scans[:count]
    ways = {name: Preprocessing.model_validate(name) for name in ("none", "built-in")}
    encoders = {"cnn3d": EncoderChoice(encoder="cnn3d")}
    encoders |= {"model": EncoderChoice(model=options.model)} if options.model else {}
    cells = [str(len(scans))]
    with tempfile.TemporaryDirectory() as folder:
        for _ in ("first", "cached"):
            wall, cpu = time.perf_counter(), time.process_time()
            extraction = Extraction(scans, encoders, ways, Path(folder, "cache"))
            run_here(Path(folder), stages := extraction.stages(), ["cpu"], 1, silent)
            for pair in extraction.pairs:
                extraction.features(*pair)
                assert not extraction.missing(*pair), extraction.missing(*pair)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            cells.append(f"{wall:.1f} s ({cpu:.1f} s of CPU), {sum(map(len, stages))} tasks")
        cells.append(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
        cells.append(f"{sum(path.stat().st_size for path in Path(folder).rglob('*')) / 2**20:.0f} MB")
        if options.sheet:
            options.sheet.write_bytes(extraction.sheet("built-in"))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--scans", type=int, nargs="+", default=[10, 40])
    parser.add_argument("--model", type=Path, help="also run this model's encoder")
    parser.add_argument("--sheet", type=Path, help="save the built-in preprocessing's sheet as this PNG")
    options = parser.parse_args()
    print("| Scans | First run | Second run | Peak memory | Cache |\n|---|---|---|---|---|")
    for count in options.scans:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(measure, options, count).result(), flush=True)


if __name__ == "__main__":
    main()
