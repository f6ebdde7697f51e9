"""What holds for every transform and every chain of them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import palettelab as pl
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transforms import TRANSFORMS
from palettelab.augment.transforms.synthseg import SynthSeg
from palettelab.tensors.primitives import from_array
from phantoms import phantom

STEPS = {name: kind() for name, kind in TRANSFORMS.items() if name != "call"} | {
    "synthseg-em": SynthSeg(em=True)
}
SHAPES = [(12, 14, 10), (20, 18), (20, 18, 1), (1, 9, 8), (2, 2, 2), (1, 1)]
each_step = pytest.mark.parametrize("step", STEPS.values(), ids=list(STEPS))


def awkward(shape):
    """One sample of each kind: noise, zero, constant, a hot voxel, negative, tiny and huge."""
    noise = torch.randn((1, *shape), generator=torch.manual_seed(0))
    images = torch.stack(
        [
            noise,
            noise * 0,
            noise * 0 + 7,
            (noise == noise.max()) * 1e6,
            noise - 1000,
            noise * 1e-9,
            noise * 1e9,
        ]
    )
    labels = (noise > 0.5).repeat(len(images), *[1] * noise.ndim).long()
    labels[1], labels[4] = 0, 5
    return images, labels


def check(pipeline, images, labels, seed):
    before = images.clone(), labels.clone()
    result, moved = pipeline(
        images, labels, seed=seed, spacing=(1, 1, 5)[: images.ndim - 2] if seed % 2 else None
    )
    assert (result.shape, moved.shape, moved.dtype) == (images.shape, labels.shape, labels.dtype)
    assert result.isfinite().all() and torch.isin(moved, torch.tensor([0, 1, 5])).all()
    # Nothing explodes: a result is on the scale of its input, or normalised.
    assert (result.flatten(1).abs().amax(1) < 1e3 * (1 + images.flatten(1).abs().amax(1))).all()
    result.add_(1)
    assert torch.equal(images, before[0]) and torch.equal(labels, before[1])


@each_step
def test_any_image_gives_finite_output_and_is_left_untouched(step):
    for seed, shape in enumerate(SHAPES):
        check(Pipeline("", (step,)), *awkward(shape), seed)


@pytest.mark.parametrize("seed", range(18))
def test_so_does_any_chain(seed):
    chain = np.random.default_rng(seed).choice(list(STEPS), 8)
    check(Pipeline("", tuple(STEPS[name] for name in chain)), *awkward(SHAPES[seed % len(SHAPES)]), seed)


def phantoms():
    image, labels = (torch.from_numpy(array) for array in phantom())
    labels[5:9, 10:20, 8:16] = 4
    return pl.normalise(image).repeat(1, 2, 1, 1, 1), labels[None, None]


@each_step
def test_a_step_changes_every_channel_and_replays_whatever_the_types_and_strides(step):
    images, labels = phantoms()
    run = Pipeline("", (step,))
    result, moved = run(images, labels, seed=3)
    assert ((result - images).abs().flatten(2).amax(2) > 1e-3).all()
    assert run(images, seed=3)[0].isfinite().all()
    for kind in (torch.float32, torch.int64):
        reordered = [part.transpose(2, 4).contiguous().transpose(2, 4) for part in (images, labels.to(kind))]
        again, moved_again = run(*reordered, seed=3)
        assert torch.equal(again, result) and torch.equal(moved_again.byte(), moved)


@each_step
def test_the_gpus_branches_give_the_same_values(step, thin_slabs, monkeypatch):
    on_cpu = Pipeline("", (step,))(*phantoms(), seed=3)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    for ours, theirs in zip(Pipeline("", (step,))(*phantoms(), seed=3), on_cpu, strict=True):
        assert (ours - theirs).float().abs().mean() < 1e-4


@each_step
def test_the_gpus_branches_leave_labels_on_the_background_untouched(step, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    images, labels = phantoms()
    given = labels.int() + 1
    Pipeline("", (step,))(images, given, seed=3)
    assert torch.equal(given, labels.int() + 1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_values_or_with_noise_its_moments():
    for name, step in STEPS.items():
        run = Pipeline("", (step,))
        on_cpu, on_gpu = (
            run(*(part.to(device) for part in phantoms()), seed=3)[0].cpu() for device in ("cpu", "cuda")
        )
        if name.startswith(("noise", "synthseg")):
            assert on_gpu.std() == pytest.approx(on_cpu.std(), rel=0.05), name
        else:
            assert (on_cpu - on_gpu).abs().mean() < 0.01, name


@pytest.mark.parametrize("name", ["noise-fill", "flat-fill", "synthseg-em", "gin", "srcsm"])
def test_one_hot_voxel_hardly_changes_a_synthesis(name):
    image, labels = phantom(shape=(50, 54, 48))
    hot = image.copy()
    hot[25, 9, 24] = 1e7
    clean, spoiled = (
        pl.variant(pl.Volume(one, np.eye(4)), pl.Volume(labels, np.eye(4)), recipe=name).image.array
        for one in (image, hot)
    )
    assert np.abs(clean - spoiled).mean() < 0.03


@pytest.mark.parametrize("name", ["palette", "noise-fill", "synthseg", "srcsm"])
def test_labels_out_of_range_are_refused(name):
    images, labels = phantoms()
    with pytest.raises(pl.UserError, match="Labels must run from 0"):
        pl.recipe(name)(images, labels.int() - 1, seed=0)


def test_the_reference_page_is_up_to_date_with_a_picture_of_each_transform():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run scripts/reference.py"
    assert {path.stem for path in script["PICTURES"].iterdir()} == {*TRANSFORMS, "stages"}


@each_step
def test_nan_and_infinite_voxels_are_background_and_mixed_precision_changes_nothing(step):
    images, labels = phantoms()
    spoiled = images.clone()
    spoiled[0, 0, 9, 9, 9], spoiled[0, 1, 9, 9, 9] = torch.nan, torch.inf
    images[..., 9, 9, 9] = images.min()
    with torch.autocast("cpu"):
        result, _ = Pipeline("", (step,))(spoiled, labels, seed=0)
    assert torch.equal(result, Pipeline("", (step,))(images, labels, seed=0)[0])


@pytest.mark.parametrize("kind", [np.float32, ">i2", np.float64, bool])
def test_an_array_in_any_layout_becomes_the_same_tensor(kind):
    rng = np.random.default_rng(0)
    for _ in range(60):
        array = rng.integers(0, 9, rng.integers(1, 5, rng.integers(1, 5))).astype(kind)
        array.flags.writeable = rng.random() < 0.5
        steps = tuple(slice(None, None, step) for step in rng.choice([1, -1, 2], array.ndim))
        array = array.transpose(rng.permutation(array.ndim))[steps]
        tensor = from_array(array)
        assert tensor.is_contiguous() and tensor.dtype == torch.float32 and np.array_equal(tensor, array)


def test_normalising_takes_arrays_and_any_type():
    image = np.rint(phantom()[0])
    tissue, holed = image > 0, np.where(image > 0, image, np.nan)
    holed[0, 0, 0] = 0
    expected = tissue * (image - image[tissue].mean()) / image[tissue].std()
    for given in (image.astype(np.int16), torch.tensor(image).byte(), torch.tensor(image).half(), holed):
        np.testing.assert_allclose(pl.normalise(given), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["noise-fill", "synthseg-em", "srcsm"])
def test_training_on_a_normalised_scan_synthesises_what_the_preview_of_the_raw_one_shows(name):
    image, labels = (torch.from_numpy(array)[None, None] for array in phantom())
    for seed in range(4):
        raw, normalised = (pl.recipe(name)(one, labels, seed=seed)[0] for one in (image, pl.normalise(image)))
        assert (raw - normalised).abs().mean() < 0.01


@pytest.mark.parametrize("given", [{"pairs": (2, 3)}, {"pairs": [(2, 3), (3, 4)]}, {"spacing": 2}])
def test_faulty_arguments_are_refused(given):
    with pytest.raises(pl.UserError, match="must be"):
        pl.recipe("baseline")(*phantoms(), **given)
