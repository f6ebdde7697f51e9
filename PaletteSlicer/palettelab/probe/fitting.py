"""The task that fits forests. It imports little, since a process starts for each core."""

from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

from palettelab.files.progress import Progress
from palettelab.probe.forest import fit_fold
from palettelab.probe.protocol import Protocol, Target
from palettelab.probe.results import Manifest, read_arrays, read_fit, read_manifest, write_fit


@dataclass(frozen=True)
class Fitting:
    """Some folds of one set of features on one target, found by name: it may be queued before they exist."""

    folder: Path
    request: str
    dataset: str
    features: str
    target: str
    folds: tuple[tuple[int, int], ...]
    """Seeds and folds."""
    processes: int = 1

    def __call__(self, device: str, progress: Progress) -> None:
        manifest = read_manifest(self.folder, self.request)
        left = self.left(manifest)
        if self.processes > 1:
            from joblib import Parallel, delayed

            fits = Parallel(self.processes, return_as="generator")(delayed(_fit)(*one) for one in left)
        else:
            fits = starmap(_fit, left)
        for count, _ in enumerate(fits, 1):
            progress("Forests", count / len(left))

    def left(self, manifest: Manifest) -> list[tuple[Path, Path, Target, Protocol, int, int]]:
        """A target of one sex is gone if extraction left it too few subjects."""
        [dataset] = [one for one in manifest.datasets if one.name == self.dataset]
        [features] = [one for one in dataset.sets if one.name == self.features]
        return [
            (path, self.folder / features.file, target, manifest.protocol, seed, fold)
            for target in dataset.targets
            for seed, fold in self.folds
            if target.name == self.target
            and read_fit(path := self.folder / manifest.fit_file(features, target, seed, fold)) is None
        ]


def _fit(path: Path, features: Path, target: Target, protocol: Protocol, seed: int, fold: int) -> None:
    write_fit(path, fit_fold(read_arrays(features)["values"], target, protocol, seed, fold))
