import pickle

import numpy as np
import pytest
import torch

pytest.importorskip("monai", reason="MONAI is not installed; it is the extra 'monai'")

from monai import transforms as mt
from monai.data import CacheDataset, DataLoader, Dataset, MetaTensor
from monai.utils import set_determinism

from palettelab.adapters.monai import RandReciped
from palettelab.augment.recipes import RECIPES
from palettelab.files import UserError
from phantoms import phantom, save, stored_as

KEYS = ["image", "label"]
LOAD = mt.LoadImaged(KEYS, ensure_channel_first=True)


@pytest.fixture(autouse=True)
def _undo_determinism():
    yield
    set_determinism(None)


@pytest.fixture
def files(tmp_path):
    """A scan with thick axial slices, whose ball is label 1 on the left and 2 on the right."""
    image, labels = phantom()
    labels[13:] *= 2
    affine = np.diag([1.0, 1, 4, 1])
    return {
        key: save(tmp_path / f"{key}.nii.gz", array, affine)
        for key, array in zip(KEYS, (image, labels), strict=True)
    }


@pytest.fixture
def recipe(tmp_path):
    def write(*steps):
        (tmp_path / "recipe.yaml").write_text(f"steps: [{', '.join(steps)}]")
        return tmp_path / "recipe.yaml"

    return write


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_runs_in_a_compose_with_crops_and_batches(files, name):
    steps = [
        LOAD,
        mt.NormalizeIntensityd("image", nonzero=True),
        mt.RandCropByPosNegLabeld(KEYS, "label", (16, 16, 16), num_samples=6),
        RandReciped("image", name),
    ]
    batch = next(iter(DataLoader(Dataset([files] * 2, mt.Compose(steps, lazy=True)), batch_size=2)))
    assert batch["image"].shape == batch["label"].shape == (12, 1, 16, 16, 16)
    assert batch["image"].isfinite().all()
    assert set(batch["label"].unique().tolist()) <= {0, 1, 2}


def test_metadata_is_kept_and_the_input_is_untouched(files, recipe):
    given = mt.Compose([LOAD, mt.SpatialPadd(KEYS, (32, 32, 32))])(files)
    before = given["image"].clone()
    result = RandReciped(KEYS, recipe("rotate", "palette"))(given)
    assert torch.equal(given["image"], before) and not torch.equal(result["image"], before)
    for key in KEYS:
        assert isinstance(result[key], MetaTensor) and result[key].dtype == given[key].dtype
        assert torch.equal(result[key].affine, given[key].affine)
        assert result[key].meta["filename_or_obj"] == str(files[key])
        assert len(result[key].applied_operations) == 1
        assert result[key].applied_operations is not given[key].applied_operations


@pytest.mark.filterwarnings("ignore:.*Orientationd:FutureWarning")
@pytest.mark.parametrize("codes", ["LPS", "SRP", "AIL"])
def test_storage_order_does_not_change_the_result(files, recipe, tmp_path, codes):
    turned = {key: stored_as(path, tmp_path / f"turned-{key}.nii.gz", codes) for key, path in files.items()}
    augment = RandReciped("image", recipe("rotate", "mirror", "palette"), pairs=[(1, 2)])
    for seed in range(3):
        expected = augment.set_random_state(seed)(LOAD(files))
        result = mt.Orientationd(KEYS, "RAS")(augment.set_random_state(seed)(LOAD(turned)))
        for key in KEYS:
            torch.testing.assert_close(result[key].as_tensor(), expected[key].as_tensor())


def test_thick_slices_are_not_rotated_across(recipe):
    image = MetaTensor(
        torch.arange(8.0).view(1, 8, 1, 1).repeat(1, 1, 21, 21), torch.diag(torch.tensor([5, 1, 1, 1]))
    )
    result = RandReciped("image", recipe("rotate"), None)({"image": image})["image"]
    torch.testing.assert_close(result.as_tensor()[..., 7:14, 7:14], image.as_tensor()[..., 7:14, 7:14])


@pytest.mark.parametrize("pairs", [None, [(1, 2)]])
def test_left_stays_on_the_left(files, recipe, pairs):
    labels = RandReciped("image", recipe("mirror: {axis_p: 1}"), pairs=pairs)(LOAD(files))["label"][0]
    assert labels[:13].unique().tolist() == [0, 1] and labels[13:].unique().tolist() == [0, 2]


def test_mirroring_a_sagittal_slice_swaps_no_labels(recipe):
    sagittal = torch.eye(4)[:, [1, 2, 0, 3]]
    labels = MetaTensor(torch.tensor([[[1, 1], [0, 0]]]), sagittal)
    augment = RandReciped("image", recipe("mirror: {axis_p: 1}"), pairs=[(1, 2)])
    assert augment({"image": labels.float(), "label": labels})["label"].tolist() == [[[0, 0], [1, 1]]]


def test_several_images_and_plain_arrays_move_together(recipe):
    image, labels = (array[None] for array in phantom())
    given = {
        "a": image.astype(np.int16),
        "b": torch.from_numpy(image).floor().repeat(2, 1, 1, 1),
        "label": labels,
    }
    result = RandReciped(["a", "b", "absent"], recipe("rotate"), allow_missing_keys=True)(given)
    assert result["a"].dtype == np.float32 and result["label"].dtype == np.uint8
    np.testing.assert_allclose(result["a"][0], result["b"][1], atol=1e-3)
    assert result["a"][result["label"] == 1].mean() > 170


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("loader", [DataLoader, torch.utils.data.DataLoader])
def test_draws_differ_across_workers_and_epochs_and_repeat_with_a_seed(files, recipe, loader, workers):
    def two_epochs(seed):
        set_determinism(seed)
        steps = mt.Compose([LOAD, RandReciped("image", recipe("noise"))])
        batches = loader(CacheDataset([files] * 4, steps, progress=False), num_workers=workers)
        return [batch["image"].numpy().tobytes() for _ in range(2) for batch in batches]

    first = two_epochs(0)
    assert two_epochs(0) == first
    assert len({*first, *two_epochs(1)}) == 16


def test_a_pickled_copy_draws_alike(files):
    augment = RandReciped("image", "palette", training=False).set_random_state(3)
    copy = pickle.loads(pickle.dumps(augment))
    assert torch.equal(copy(LOAD(files))["image"], augment(LOAD(files))["image"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sample: sample.pop("label"), "no 'label'"),
        (lambda sample: sample.update(image="scan.nii.gz"), "must be a loaded image"),
        (lambda sample: sample.update(label=sample["label"][:, 1:]), "has the size"),
        (lambda sample: sample.update(label=sample["label"].repeat(3, 1, 1, 1)), "one-hot"),
        (lambda sample: sample.update(label=sample["label"] / 2), "whole numbers"),
        (lambda sample: sample.update(label=mt.Flip(0)(sample["label"])), "affines"),
    ],
)
def test_mistakes_are_named(files, change, cause):
    sample = LOAD(files)
    change(sample)
    with pytest.raises(UserError, match=cause):
        RandReciped("image", "palette")(sample)
