"""Times palettelab beside its peers, turn and turn about in one process. Run it with `scripts/benchmark`."""

import argparse
import ctypes
import gc
import platform
import random
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from smauglab.transforms.gpu.fromSeg import RandomPaletteGPU

import palettelab as pl
from palettelab.augment.resample import resize
from palettelab.demo.simulate import simulate_subject, template_tissues
from palettelab.ngf.measure import Texture
from palettelab.tensors.device import choose_device, describe_device

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
from references import monai_scores, plain_ngf

HEAD = (182, 218, 182)
PATCH = 128
Work = Callable[[int], Any]


def simulated_head() -> tuple[np.ndarray, np.ndarray]:
    """The demo's brain and three labels, enlarged to fill a 1 mm grid as a head with its scalp does."""
    rng = np.random.default_rng(0)
    images, labels = simulate_subject(template_tissues(2), rng)
    [box] = ndimage.find_objects(np.sign(images["T1w"].array))
    image = resize(torch.tensor(images["T1w"].array[box], dtype=torch.float32), HEAD).numpy()
    image += 8 * rng.standard_normal(HEAD, np.float32) * (image > 0)
    return image, ndimage.zoom(labels.array[box], np.divide(HEAD, labels.array[box].shape), order=0)


def extra_memory(work: Work, draws: int, device: torch.device) -> float:
    """The most bytes that a draw adds to those in use, its result included. On the CPU it needs Linux."""

    def kilobytes(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])

    peaks = []
    for seed in range(draws):
        gc.collect()
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            work(seed)
            peaks.append(torch.cuda.max_memory_allocated() - before)
        elif sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
            before = kilobytes("VmRSS")
            work(seed)
            peaks.append(1024 * (kilobytes("VmHWM") - before))
    return max(peaks, default=float("nan"))


def race(
    title: str, ours: Work, peer: Work, target: int, draws: int, size: int, device: torch.device
) -> None:
    """Print one row: mean times over draws, and peak memory in float copies of the input."""
    seconds = np.zeros((draws + 1, 2))
    for seed in range(draws + 1):
        for side, work in enumerate((ours, peer)):
            start = time.perf_counter()
            work(seed)
            if device.type == "cuda":
                torch.cuda.synchronize()
            seconds[seed, side] = time.perf_counter() - start
    mine, theirs = 1000 * seconds[1:].mean(0)
    copies = [extra_memory(work, count, device) / (4 * size) for work, count in ((ours, draws), (peer, 3))]
    print(
        f"| {title} | {mine:.0f} ms | {theirs:.0f} ms | {theirs / mine:.1f}× | {target}× "
        f"| {copies[0]:.1f} | {copies[1]:.1f} |",
        flush=True,
    )


def race_palette(title: str, images: torch.Tensor, labels: torch.Tensor, target: int, draws: int) -> None:
    ours, theirs = pl.recipe("palette"), RandomPaletteGPU(p=1.0)

    def peer(seed: int) -> torch.Tensor:
        torch.manual_seed(seed)
        random.seed(seed)
        return theirs.apply_transform(images, {"seg": labels}, {})

    title = f"PALETTE, {title}, {float((images != 0).float().mean()):.0%} tissue (smauglab)"
    race(
        title,
        lambda seed: ours(images, labels, seed=seed),
        peer,
        target,
        draws,
        images.numel(),
        images.device,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", nargs=2, metavar=("IMAGE", "LABELS"), help="instead of the simulated head")
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--device", default="cpu", help="for PALETTE")
    options = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    device, cpu = choose_device(options.device), torch.device("cpu")
    if options.scan:
        scan, mask = map(pl.read, options.scan)
        image, labels = np.array(scan.array, np.float32, order="C"), np.array(mask.array, np.int16, order="C")
    else:
        image, labels = simulated_head()
    spacing = scan.spacing if options.scan else (1.0, 1.0, 1.0)

    print(
        f"{platform.machine()}, {describe_device(device)}, torch {torch.__version__}, shape {image.shape}\n"
    )
    print("| Work (peer) | Ours | Peer | Ratio | Target | Our copies | Peer's copies |\n" + "|---" * 7 + "|")
    whole = [torch.from_numpy(array).to(device)[None, None] for array in (image, labels)]
    race_palette("whole volume", whole[0], whole[1], 20, options.draws)
    corners = [[max(0, int((length - PATCH) * place)) for length in image.shape] for place in (0.3, 0.7)]
    boxes = [
        (slice(None), slice(None), *(slice(start, start + PATCH) for start in corner)) for corner in corners
    ]
    patches = [torch.cat([tensor[box] for box in boxes]) for tensor in whole]
    race_palette(f"two {PATCH}³ patches", patches[0], patches[1], 8, options.draws)

    variant = pl.recipe("palette")(whole[0], whole[1], seed=0)[0][0, 0].cpu().numpy()
    textures = (lambda _: Texture(image).compare(variant), lambda _: plain_ngf(image, variant))
    race("NGF map and mean (SciPy)", *textures, 10, 15, image.size, cpu)

    # A prediction whose errors are a shift of a voxel or two, and a stray island.
    prediction, present = np.roll(labels, (2, -1, 1), (0, 1, 2)), np.unique(labels)[1:].tolist()
    prediction[tuple(slice(length // 4, length // 4 + 4) for length in labels.shape)] = present[-1]
    scorers = (
        lambda _: pl.score(prediction, labels, spacing),
        lambda _: monai_scores(prediction, labels, spacing, present),
    )
    race(f"Dice, HD95 and ASSD of {len(present)} labels (MONAI)", *scorers, 3, 5, image.size, cpu)

    ours, (mean, _) = textures[0](0), textures[1](0)
    exact = plain_ngf(image.astype(float), variant.astype(float))[1]
    print(f"\nNGF differs by {abs(ours.mean - mean):.1e} in the mean", end="")
    print(
        f", and from the map in double precision by at most {np.abs(np.asarray(ours.map) - exact).max():.1e}."
    )
    values = [[row["dice"], row["hd95"], row["assd"]] for row in scorers[0](0)]
    print(f"Scores differ from MONAI's by at most {np.abs(values - scorers[1](0)).max():.1e}.")
    starts = []
    for _ in range(10):
        start = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("palettelab"), "--help"], check=True, capture_output=True
        )
        starts.append(time.perf_counter() - start)
    print(f"`palettelab --help` takes {np.median(starts):.2f} s (target 0.3 s).")


if __name__ == "__main__":
    main()
