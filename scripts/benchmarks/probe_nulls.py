"""The probe on simulated data where there is nothing to find.

    python scripts/benchmarks/probe_nulls.py

Each cohort has several sets of features that are drawn alike, so every pair is a true null. Their errors
are those of real forests, out of fold; shuffling who made which error takes away their dependence.
"""

import argparse
from itertools import combinations, product

import numpy as np
from joblib import Parallel, delayed

from palettelab.probe.forest import fit_fold
from palettelab.probe.protocol import Protocol, Target
from palettelab.probe.scores import Outcome, chance, compare
from palettelab.stats.paired import ALPHA

FEATURES, INFORMATIVE, PERMUTATIONS = 9, 3, 999


def cohort(number: int, classes: bool, signal: float, given: argparse.Namespace) -> list[float]:
    """The mean score, its chance, and the share of pairs that each form of the test rejects."""
    rng, size = np.random.default_rng([number, classes, int(10 * signal)]), given.subjects
    truth = rng.permutation(np.arange(size) % 2.0) if classes else rng.normal(size=size)
    target = Target("", list(range(size)), list(map(str, range(size))), truth.tolist(), "ab" * classes)
    protocol, outcomes = Protocol(fractions=(1,), trees=given.trees), []
    for _ in range(given.sets):
        values = rng.normal(size=(size, FEATURES)).astype(np.float32)
        values[:, :INFORMATIVE] += signal * (truth / truth.std())[:, None]
        folds = product(protocol.seeds, range(protocol.folds))
        outcomes.append(Outcome(target, {fold: fit_fold(values, target, protocol, *fold) for fold in folds}))
    errors = np.array([outcome.tested for outcome in outcomes])
    real, independent = (
        [compare(target, first, second, PERMUTATIONS) for first, second in combinations(marks, 2)]
        for marks in (errors, rng.permuted(errors, axis=0))
    )
    p_values = [(apart.p_swap, one.p_swap, one.p) for apart, one in zip(independent, real, strict=True)]
    score = float(np.mean([outcome.score for outcome in outcomes]))
    return [score, chance(target), *(np.array(p_values) < ALPHA).mean(0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"subjects": 100, "cohorts": 8, "sets": 10, "trees": 20, "jobs": -1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    print("| Target | Signal | Score | Chance | Independent, `p_swap` | Forests, `p_swap` | Forests, `p` |")
    print("|---" * 7 + "|")
    for classes, signal in product((True, False), (0, 0.6)):
        work = (delayed(cohort)(number, classes, signal, given) for number in range(given.cohorts))
        found = np.array(Parallel(given.jobs)(work))
        means, errors = found.mean(0), found.std(0, ddof=1) / np.sqrt(len(found))
        cells = ["two classes" if classes else "a number", "some" if signal else "none"]
        cells += [f"{means[0]:.3f}", f"{means[1]:.3f}"]
        cells += [
            f"{mean:.1%} ± {100 * error:.1f}" for mean, error in zip(means[2:], errors[2:], strict=True)
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
