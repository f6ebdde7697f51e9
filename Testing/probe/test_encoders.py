"""The encoders against MONAI and plain torch, from checkpoints laid out as their authors' are."""

import argparse
import collections
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.networks import nets
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from palettelab.data.volume import Volume
from palettelab.files import UserError
from palettelab.probe.encoders import inputs, networks
from palettelab.probe.encoders.checkpoints import find_checkpoints, load_strictly, read_tensors
from palettelab.probe.encoders.published import ARCHITECTURES, PublishedEncoder
from palettelab.probe.encoders.trained import TrainedEncoder
from palettelab.probe.preprocess.brain import MNI_SHAPE, Brain
from random_models import stored

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        yield


def brain_of(array, spacing=1, mask=None):
    return Brain(Volume(np.asarray(array, np.float32), np.diag([spacing] * 3 + [1])), mask)


def ball(side=24, radius=9):
    inside = np.linalg.norm(np.indices((side,) * 3) - side // 2, axis=0) < radius
    return np.where(inside, np.random.default_rng(0).uniform(50, 100, inside.shape), 0)


def loaded(kind, path):
    architecture = ARCHITECTURES[kind]
    network = architecture.build().eval()
    load_strictly(network, path, kind, architecture.prefix, architecture.unused)
    return network


def under(prefix, network):
    return {prefix + key: value for key, value in network.state_dict().items()}


@pytest.mark.parametrize("rows", [24, 49, 51])
def test_cnn3d_is_torchs_first_draw_from_seed_0(rows):
    images = features = torch.randn(1, 1, rows, 17, 16)
    torch.manual_seed(0)
    for before, after in ((1, 64), (64, 64), (64, 128), (128, 256)):
        pooled = functional.max_pool3d(nn.Conv3d(before, after, 3, padding=1)(features).relu(), 2)
        features = pooled / (1 + 1e-5) ** 0.5
    expected = nn.Linear(256, 512)(features.mean((2, 3, 4))).relu()
    torch.testing.assert_close(networks.CNN3D().eval()(images), expected, rtol=1e-4, atol=1e-7)


def test_simclr_is_monais_resnet_without_its_projector(tmp_path):
    theirs = nets.resnet18(spatial_dims=3, n_input_channels=1, feed_forward=False).eval()
    tensors = under("module.encoder.", theirs) | {"module.projector.0.weight": torch.ones(2)}
    torch.save({"epoch": 3, "model_state_dict": tensors}, tmp_path / "simclr.tar")
    images = torch.randn(1, 1, 54, 12, 12)
    torch.testing.assert_close(loaded("3d-neuro-simclr", tmp_path / "simclr.tar")(images), theirs(images))


def test_anatcl_is_the_mean_of_its_folds(tmp_path, monkeypatch):
    images, expected, files = torch.rand(1, 1, 16, 16, 16), [], [tmp_path / "0.pth", tmp_path / "1.pth"]
    small = replace(ARCHITECTURES["anatcl-local"], prepare=lambda _: images[0])
    monkeypatch.setitem(ARCHITECTURES, "anatcl-local", small)
    theirs = nets.resnet18(n_input_channels=1, conv1_t_stride=2, feed_forward=False, bias_downsample=False)
    for file in files:
        theirs.conv1.weight.normal_()
        expected.append(theirs.eval()(images)[0])
        torch.save({"model": under("encoder.", theirs) | {"head.0.bias": torch.ones(2)}}, file)
    features = PublishedEncoder("anatcl-local", files, CPU)(None)
    torch.testing.assert_close(features, sum(expected) / 2, rtol=1e-4, atol=1e-4)


def test_brainiac_is_the_first_token_of_monais_vit(tmp_path):
    theirs = nets.ViT(1, (96, 96, 96), (16, 16, 16)).eval()
    torch.save({"state_dict": under("backbone.", theirs)}, tmp_path / "BrainIAC.ckpt")
    images = torch.randn(1, 1, 96, 96, 96)
    torch.testing.assert_close(
        loaded("brainiac", tmp_path / "BrainIAC.ckpt")(images), theirs(images)[0][:, 0]
    )


def test_swinbrain_takes_a_whole_swin_unetr_and_merges_as_monai_1_4_did(tmp_path):
    theirs = nets.SwinUNETR(in_channels=3, out_channels=3, feature_size=24)
    torch.save(under("module.", theirs), tmp_path / "swin.pth")
    ours = loaded("swinbrain", tmp_path / "swin.pth")
    torch.testing.assert_close(ours.encoder10.state_dict(), theirs.encoder10.state_dict())
    assert ours(torch.randn(1, 3, 32, 32, 64)).shape == (1, 384)
    merging = ours.swinViT.layers1[0].downsample
    merging.norm = merging.reduction = nn.Identity()
    assert merging(torch.arange(8).view(1, 2, 2, 2, 1)).flatten().tolist() == [0, 4, 2, 1, 5, 2, 1, 7]


def test_simclrs_crop_is_its_authors_on_their_grid():
    array = np.random.default_rng(0).random(MNI_SHAPE, np.float32)
    mask = array > 0.3
    image, inside = (part.transpose(2, 1, 0)[10:160, 19:211, 1:] for part in (array, mask))
    expected = (image - image[inside].mean()) / image[inside].std() * inside
    assert np.abs(inputs.masked_crop(brain_of(array, mask=mask))[0].numpy() - expected).max() < 1e-4


def test_simclrs_crop_of_another_grid_is_in_millimetres_around_the_brain():
    array = np.pad(ball(), ((30, 0), (0, 0), (0, 9)))
    inside = np.argwhere(inputs.masked_crop(brain_of(array, 2))[0].numpy())
    assert inside.mean(0) == pytest.approx([74.5, 95.5, 95.5], abs=1)
    assert len(inside) == pytest.approx(8 * np.count_nonzero(array), rel=0.3)


def test_grey_matter_goes_in_unscaled_and_as_cat12_stores_it():
    array = np.zeros((121, 128, 121))
    array[-1] = 0.7  # at the right
    assert inputs.grey_matter(brain_of(array))[0, :, 5, 5].tolist() == pytest.approx([0.7] + [0] * 120)


def test_a_variant_changes_the_contrast_and_keeps_the_background_and_scale():
    array = ball() - 60
    tissue = array > -60
    first, again, second = (inputs.palette_variant(brain_of(array), seed).image.array for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.allclose(first, second)
    assert (first[~tissue] == -60).all() and np.corrcoef(first[tissue], array[tissue])[0, 1] < 0.95
    assert (first[tissue].mean(), first[tissue].std()) == pytest.approx(
        (array[tissue].mean(), array[tissue].std()), rel=1e-3
    )


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"network": "enet", "shape": (32, 32, 32)},
        {"network": "classic", "planes": "axial,coronal"},
        {"contrast": "A+B"},
    ],
)
def test_a_trained_encoder_ignores_empty_space_and_sees_the_scan(tmp_path, design):
    encoder = TrainedEncoder(stored(tmp_path / "model", **design), CPU)
    features = encoder(brain_of(ball(), 2))
    padded = encoder(brain_of(np.pad(ball(), ((0, 12), (6, 0), (0, 0))), 2))
    torch.testing.assert_close(padded, features, rtol=1e-3, atol=1e-4)
    assert not torch.allclose(encoder(brain_of(ball(radius=6), 2)), features, atol=1e-3)


def leave(path):
    Path(path).touch()


class Trace:
    """Unpickling this in the ordinary way makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return leave, (self.path,)


def test_what_a_training_leaves_beside_the_tensors_is_passed_over_and_never_run(tmp_path):
    extras = {
        "options": argparse.Namespace(folder=tmp_path),
        "hyper_parameters": collections.defaultdict(list, rates=[0.1]),
        "scores": [np.float64(2), np.ones(3)],
        "estimator": Trace(tmp_path / "ran"),
    }
    torch.save({"model": {"module.w": torch.arange(3.0)}, **extras}, tmp_path / "fold0.pth")
    assert {key: value.tolist() for key, value in read_tensors(tmp_path / "fold0.pth").items()} == {
        "w": [0, 1, 2]
    }
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
def test_a_download_that_went_wrong_is_named(tmp_path, name):
    torch.save({"w": torch.ones(999)}, tmp_path / "whole")
    for content in (
        b"",
        b"<!DOCTYPE html><html>",
        b"version https://git-lfs",
        (tmp_path / "whole").read_bytes()[:2000],
    ):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UserError, match=f"{name}: damaged"):
            read_tensors(tmp_path / name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bias": None}, "1 missing, as bias"),
        ({"extra": torch.ones(1)}, "1 unknown, as extra"),
        ({"bias": torch.ones(5)}, "1 of another shape"),
        ({"bias": torch.full((2,), torch.nan)}, "1 not finite"),
    ],
)
def test_loading_is_strict(tmp_path, change, cause):
    tensors = {
        key: value for key, value in (nn.Linear(2, 2).state_dict() | change).items() if value is not None
    }
    save_file(tensors, tmp_path / "a.safetensors")
    with pytest.raises(UserError, match=f"{cause}.*github.com/AIM-KannLab"):
        load_strictly(nn.Linear(2, 2), tmp_path / "a.safetensors", "brainiac", "backbone.", "^$")


def test_anatcls_folder_needs_all_five_folds_of_its_descriptor(tmp_path):
    for name in (f"weights_{kind}_fold{fold}.pth" for kind in ("local", "global") for fold in range(5)):
        (tmp_path / name).touch()
    found = find_checkpoints("anatcl-local", [str(tmp_path)])
    assert [path.name for path in found] == [f"weights_local_fold{fold}.pth" for fold in range(5)]
    found[3].unlink()
    with pytest.raises(UserError, match=r"for fold3.*resnet18-anatcl-l3"):
        find_checkpoints("anatcl-local", [str(tmp_path)])
    with pytest.raises(UserError, match=r"no such file.*MAI-Lab-West-China-Hospital/SwinBrain"):
        find_checkpoints("swinbrain", [str(tmp_path / "swin.pth")])
