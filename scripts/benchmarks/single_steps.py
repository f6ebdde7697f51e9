"""Each single step, beside its like in smauglab, MONAI and TorchIO."""

from collections.abc import Callable, Sequence
from functools import partial
from math import radians
from typing import Any

import torchio as tio
from inputs import Batch
from monai import transforms as monai
from smauglab.transforms.cpu import contrast as on_cpu
from smauglab.transforms.cpu.fromSeg import RedistributeTransform
from smauglab_steps import Peer, chain, transform_like
from timing import milliseconds, print_header, print_row
from torch import Tensor

from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transforms import TRANSFORMS

BOTH = ("image", "labels")
MOVING: dict[str, Any] = {"keys": BOTH, "prob": 1, "mode": ("bilinear", "nearest"), "padding_mode": "zeros"}
STILL: dict[str, Any] = {"scales": 0, "degrees": 0, "default_pad_value": 0}
MONAI: dict[str, Any] = {
    "rotate": monai.RandAffined(**MOVING, rotate_range=[radians(30)] * 3),
    "scale": monai.RandZoomd(BOTH, 1, 0.7, 1.4, mode=("trilinear", "nearest")),
    "shift": monai.RandAffined(**MOVING, translate_range=[12] * 3),
    "shear": monai.RandAffined(**MOVING, shear_range=[0.09] * 3),
    "deform": monai.Rand3DElasticd(**MOVING, sigma_range=(5, 7), magnitude_range=(50, 150)),
    "flip": monai.RandFlipd(BOTH, 1, 0),
    "mirror": monai.Compose([monai.RandFlipd(BOTH, 0.5, axis) for axis in range(3)]),
    "brightness": monai.RandScaleIntensity(0.25, prob=1),
    "contrast": monai.RandScaleIntensityFixedMean(1, 0.25),
    "gamma": monai.RandAdjustContrast(1, (0.7, 1.5), retain_stats=True),
    "equalise": monai.HistogramNormalize(),
    "bias": monai.RandBiasField(3, (-0.2, 0.2), prob=1),
    "unsharp": monai.RandGaussianSharpen(prob=1),
    "blur": monai.RandGaussianSmooth((0.5, 1), (0.5, 1), (0.5, 1), prob=1),
    "low-resolution": monai.RandSimulateLowResolution(1),
    "noise": monai.RandGaussianNoise(1),
}
TORCHIO: dict[str, Any] = {
    "rotate": tio.RandomAffine(**{**STILL, "degrees": 30}),
    "scale": tio.RandomAffine(**{**STILL, "scales": (0.7, 1.4)}, isotropic=True),
    "shift": tio.RandomAffine(**STILL, translation=12),
    "deform": tio.RandomElasticDeformation(),
    "flip": tio.RandomFlip(0, 1),
    "mirror": tio.RandomFlip((0, 1, 2)),
    "gamma": tio.RandomGamma(),
    "bias": tio.RandomBiasField(0.2),
    "blur": tio.RandomBlur((0.5, 1)),
    "low-resolution": tio.RandomAnisotropy(downsampling=(1, 2)),
    "noise": tio.RandomNoise(),
    "synthseg": tio.RandomLabelsToImage("labels", image_key="painted"),
}
SMAUGLAB_ON_CPU: dict[str, Any] = {
    "scharr": on_cpu.ScharrConvTransform(retain_stats=True),
    "equalise": on_cpu.HistogramEqualTransform(retain_stats=True),
    "function": on_cpu.SqrtTransform(retain_stats=True),
    "gamma": on_cpu.InvertedGammaTransform(),
    "redistribute": RedistributeTransform(retain_stats=True),
}


def race_steps(names: Sequence[str], batches: Sequence[Batch], draws: int) -> None:
    """On one sample, which is what MONAI and TorchIO take. Spatial steps move the labels too."""
    titles = ("whole volume", "one patch")
    print_header(
        "Step", *(f"{column}, {title}" for title in titles for column in ("Ours", "Fastest peer", "Ratio"))
    )
    for name in names:
        if peers := _peers(name):
            print_row(name, *(cell for batch in batches for cell in _race(name, peers, batch, draws)))


def _peers(name: str) -> list[tuple[str, Peer]]:
    if name == "call":
        return []
    step = TRANSFORMS[name]()
    labelled = step.moves_voxels or name == "synthseg"
    runners: list[tuple[str, Any, Callable[..., Any]]] = [
        ("smauglab", (like := transform_like(step)) and chain(like), _run_smauglab),
        ("smauglab", SMAUGLAB_ON_CPU.get(name), _run_smauglab_on_cpu),
        ("MONAI", MONAI.get(name), _run_monai),
        ("TorchIO", TORCHIO.get(name), _run_torchio),
    ]
    return [(peer, partial(run, work, labelled=labelled)) for peer, work, run in runners if work is not None]


def _race(name: str, peers: list[tuple[str, Peer]], batch: Batch, draws: int) -> tuple[str, str, str]:
    ours, images, labels = Pipeline(name, (TRANSFORMS[name](),)), batch.images[:1], batch.labels[:1]
    theirs = [(images.clone(), labels.float() if peer == "smauglab" else labels) for peer, _ in peers]
    sides = [
        lambda seed, run=run, given=given: run(*given) for (_, run), given in zip(peers, theirs, strict=True)
    ]
    # Peers that are far behind after one draw are not given the rest.
    trial = milliseconds(sides, 1)
    close = [index for index, time in enumerate(trial) if time < 3 * trial.min()]
    repeats = draws * (4 if trial.min() < 50 else 1)
    mine, *times = milliseconds(
        [lambda seed: ours(images, labels, seed=seed), *(sides[i] for i in close)], repeats
    )
    best, index = min(zip(times, close, strict=True))
    return f"{mine:.1f} ms", f"{best:.1f} ms, {peers[index][0]}", f"{best / mine:.1f}×"


def _run_smauglab(work: Any, images: Tensor, labels: Tensor, labelled: bool) -> Any:
    return work(images, labels)


def _run_smauglab_on_cpu(work: Any, images: Tensor, labels: Tensor, labelled: bool) -> Any:
    return work(image=images[0].clone(), segmentation=labels[0])  # these write into their input


def _run_monai(work: Any, images: Tensor, labels: Tensor, labelled: bool) -> Any:
    return work({"image": images[0], "labels": labels[0]} if labelled else images[0])


def _run_torchio(work: Any, images: Tensor, labels: Tensor, labelled: bool) -> Any:
    maps = {"labels": tio.LabelMap(tensor=labels[0])} if labelled else {}
    return work(tio.Subject(image=tio.ScalarImage(tensor=images[0]), **maps))
