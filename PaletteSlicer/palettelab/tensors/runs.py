"""Label maps as runs of equal values, which on a CPU are far fewer than voxels. A GPU takes every voxel."""

import numpy as np
import torch
from torch import Tensor


def label_runs(labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The label, start and length of each run in a flat array, in order of label."""
    if not labels.is_cpu:
        ids, starts = labels.int().sort(stable=True)
        return ids.long(), starts, torch.ones_like(starts)
    values, firsts, lengths = _runs(labels.numpy())
    values = values.astype(np.int64)
    order = values.astype(np.uint16).argsort(kind="stable")  # a radix sort
    return torch.from_numpy(values[order]), torch.from_numpy(firsts[order]), torch.from_numpy(lengths[order])


def find_labels(labels: Tensor, wanted: np.ndarray) -> tuple[Tensor, Tensor]:
    """Positions and labels of a flat array's voxels whose label is wanted; on a GPU, of all its voxels."""
    if not labels.is_cpu:
        return torch.arange(len(labels), device=labels.device), labels.to(torch.int32, copy=True)
    ids, starts, lengths = _runs(labels.numpy())
    keep = np.flatnonzero(wanted[ids := ids.astype(np.int32)])
    ids, starts, lengths = ids[keep], starts[keep], lengths[keep]
    positions = np.repeat(starts - lengths.cumsum() + lengths, lengths)
    positions += np.arange(len(positions))
    return torch.from_numpy(positions), torch.from_numpy(np.repeat(ids, lengths))


def merge_runs(ids: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Ids, counts and sums of values. On the CPU, neighbours with the same id become one entry."""
    if not ids.is_cpu or not len(ids):
        return ids, torch.ones_like(ids, dtype=torch.int64), values
    merged, starts, lengths = _runs(ids.numpy())
    sums = np.add.reduceat(values.numpy(), starts)
    return torch.from_numpy(merged), torch.from_numpy(lengths), torch.from_numpy(sums)


def _runs(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value, start and length of each run of equal values."""
    changes = np.ones(len(flat) + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
    bounds = np.flatnonzero(changes)
    return flat[bounds[:-1]], bounds[:-1], np.diff(bounds)
