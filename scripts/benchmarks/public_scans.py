"""The methods and NGF beside their peers, on public scans of other kinds than the simulated head."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from inputs import DATA, Batch
from measures import ngf_sides
from methods import auglab_sides, palette_sides, synthseg_sides
from timing import Work, milliseconds, print_header, print_row
from torch.nn import functional

import palettelab as pl
from palettelab.augment.resample import resize
from palettelab.tensors.primitives import from_array

CT, CHAOS, IXI = "ct_samples/totalsegmentator/ct", "chaos_t2/Dataset038_CHAOST2", "sub-IXI132/anat/sub-IXI132"
METHODS = ("PALETTE", "AugLab", "SynthSeg with EM", "NGF")
PATIENCE = 1.5  # seconds for one cell
FAR_BEHIND = 50  # such a peer would take minutes on the enlarged scan, and is not run there


def race_public_scans(draws: int) -> None:
    """A cell is our time, and how many times as long the peer takes."""
    if not DATA.is_dir():
        return print(f"\nThe public scans are left out: {DATA} is missing. Set PALETTELAB_TEST_DATA.")
    print_header("Input", "Voxels", "Labels", *METHODS)
    for sizes in public_batches():
        # smauglab's filters refuse a single slice.
        without_peer = {"AugLab"} if sizes[0].images.ndim == 4 else set()
        for batch in sizes:
            cells = []
            for name, sides in zip(METHODS, contests(batch), strict=True):
                ours, *peer = milliseconds(sides[:1] if name in without_peer else sides, draws, PATIENCE)
                cells.append(f"{ours:.1f} ms" + "".join(f", {time / ours:.1f}×" for time in peer))
                if peer and peer[0] > FAR_BEHIND * ours:
                    without_peer.add(name)
            shape = " × ".join(map(str, batch.images.shape[2:]))
            print_row(batch.title, shape, str(len(batch.labels.unique()) - 1), *cells)


def contests(batch: Batch) -> list[tuple[Work, Work]]:
    normalised = replace(batch, images=pl.normalise(batch.images[0, 0])[None, None])
    variant = pl.recipe("palette")(batch.images, batch.labels, seed=0)[0]
    return [
        palette_sides(batch),
        auglab_sides(normalised),
        synthseg_sides(normalised),
        ngf_sides(batch.images[0, 0].numpy(), variant[0, 0].numpy()),
    ]


def public_batches() -> Iterator[tuple[Batch, Batch]]:
    """Each scan as it is stored, and enlarged."""
    ct = _read("CT", CT, f"{CT}_labels")
    thick = _read("thick slices", f"{CHAOS}/imagesTr/chaos_01_0000", f"{CHAOS}/labelsTr/chaos_01")
    dense = _read("dense labels", f"ixi_t1/{IXI}_T1w", f"ixi_t1/derivatives/labels/{IXI}_dseg")
    middle = np.s_[..., thick.images.shape[-1] // 2]
    flat = Batch(
        "2-D", thick.images[middle].contiguous(), thick.labels[middle].contiguous(), thick.spacing[:2]
    )
    for batch, factors in ((ct, (1.5, 1.5, 1.5)), (thick, (3, 3, 1)), (dense, (2, 2, 2)), (flat, (4, 4))):
        yield batch, _enlarged(batch, np.array(factors))


def _read(title: str, *names: str) -> Batch:
    scan, mask = (pl.read(DATA / f"{name}.nii.gz").in_ras() for name in names)
    image, labels = from_array(scan.array), from_array(mask.array).byte()
    return Batch(title, image[None, None], labels[None, None], scan.spacing)


def _enlarged(batch: Batch, factors: np.ndarray) -> Batch:
    shape = np.multiply(batch.images.shape[2:], factors).astype(int).tolist()
    labels = functional.interpolate(batch.labels, shape, mode="nearest-exact")
    images = resize(batch.images[0, 0], shape)[None, None]
    return Batch(f"{batch.title}, enlarged", images, labels, tuple(batch.spacing / factors))
