"""MP-UDA's re-split: two samples in three come from the patches with much of an object."""

import numpy as np
import torch
from torch.nn import functional

from palettelab.adapt.pseudo_labels import AS_THEY_ARE
from palettelab.segment.cases import Case, StoredCases
from palettelab.segment.plan import Plan
from palettelab.segment.sampler import Place, Sampler

HIGH_SHARE = 0.02


class Pools(Sampler):
    """The samples are slices, or patches that overlap by half. Where none is `HIGH_SHARE` object, as with
    small lesions, the high pool is those that have any."""

    def __init__(self, cases: StoredCases, plan: Plan, key: tuple[int, ...], device: torch.device) -> None:
        super().__init__(cases, plan, AS_THEY_ARE, key, device)
        samples, shares = [], []
        for index, case in enumerate(cases):
            for view, (_, patch, _) in enumerate(self.views):
                corners, own = _shares(case, patch)
                samples.append(np.column_stack([np.tile([index, view], (len(own), 1)), corners]))
                shares.append(own)
        every, share = np.concatenate(samples), np.concatenate(shares)
        is_high = share > (HIGH_SHARE if share.max() > HIGH_SHARE else 0)
        self.high, self.low = (pool if len(pool) else every for pool in (every[is_high], every[~is_high]))

    def place(self, rng: np.random.Generator, turn: int) -> Place:
        index, view, *corner = rng.choice(self.low if turn % 3 == 2 else self.high).tolist()
        axis, patch, _ = self.views[view]
        return self.cases[index], axis, patch, corner


def _shares(case: Case, patch: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Corners [samples, 3] on a grid that is centred on the scan and covers it, and their object shares."""
    shape, size = np.array(case.classes.shape[1:]), np.array(patch)
    stride = np.maximum(1, size // 2)
    spare = np.maximum(0, -((size - shape) // stride)) * stride + size - shape
    margins = np.column_stack([spare // 2, spare - spare // 2])
    objects = functional.pad((case.classes > 0).float(), margins[::-1].ravel().tolist())
    shares = functional.avg_pool3d(objects, patch, stride.tolist())[0].cpu().numpy()
    return np.indices(shares.shape).reshape(3, -1).T * stride - margins[:, 0], shares.ravel()
