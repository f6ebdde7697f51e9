import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from palettelab.segment.unet import UNet
from torch._subclasses.fake_tensor import FakeTensorMode

import palettelab as pl
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transforms import TRANSFORMS
from palettelab.augment.transforms.synthseg import SynthSeg
from palettelab.data.check import Inspection, check_cohort
from palettelab.segment.evaluate import evaluate
from palettelab.segment.loss import dice_cross_entropy
from palettelab.segment.model import load_model
from palettelab.segment.optimisers import Muon
from palettelab.segment.plan import BUDGETS, make_plan
from palettelab.segment.predict import predict
from palettelab.segment.predictor import sliding_window
from palettelab.segment.prepare import Case, prepare_case
from palettelab.segment.sampler import Sampler
from palettelab.segment.train import train
from palettelab.segment.trainer import Trainer
from palettelab.tensors.instance_norm import instance_norm
from phantoms import phantom, save, stored_as

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "model"
    train(cohort, folder, contrast="t1w", recipe="baseline", steps=100, device="cpu")
    return folder


def plan_for(shape, spacing, budget="quick", labels=(1,), names=None):
    return make_plan([Inspection(None, shape, spacing, list(labels))], names or {}, budget)


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize(
    ("shape", "spacing"),
    [
        ((182, 218, 182), (1, 1, 1)),
        ((512, 512, 20), (0.4, 0.4, 6)),
        ((19, 190, 190), (4, 2, 2)),
        ((2000, 1500, 1), (0.1, 0.1, 0.01)),
        ((9, 5, 3), (1, 1, 1)),
    ],
)
def test_a_plan_keeps_to_its_budget_and_fits_its_network(shape, spacing, budget):
    plan = plan_for(shape, spacing, budget)
    assert np.prod(plan.patch) <= BUDGETS[budget].patch_voxels
    assert np.all(np.array(plan.spacing) >= spacing)
    with torch.device("meta"):
        assert UNet(plan.network, 2)(torch.empty(2, 1, *plan.patch)).shape == (2, 2, *plan.patch)


def test_thick_slices_are_not_mixed_at_the_finest_level():
    network = plan_for((512, 512, 20), (0.5, 0.5, 6), "full").network
    assert (network.kernels[0], network.strides[1]) == ((3, 3, 1), (2, 2, 1))


def test_loss_and_normalisation_equal_monais_and_torchs():
    logits = torch.randn(2, 4, 6, 7, 8, generator=torch.manual_seed(0))
    classes = torch.randint(3, (2, 1, 6, 7, 8))
    theirs = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
    torch.testing.assert_close(dice_cross_entropy(logits, classes), theirs(logits, classes))
    inputs = [tensor.requires_grad_() for tensor in (3 * logits + 5, torch.randn(4), torch.randn(4))]
    ours = instance_norm(*inputs)
    theirs = torch.nn.functional.instance_norm(inputs[0], weight=inputs[1], bias=inputs[2])
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(result, inputs, logits.roll(1)) for result in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_muon_steps_along_the_polar_factor_of_the_gradient():
    kernel = torch.zeros(8, 4, 3, 3, 3)
    kernel.grad = torch.randn(kernel.shape, generator=torch.manual_seed(0)) * torch.arange(1, 9).view(
        8, 1, 1, 1, 1
    )
    Muon([kernel], lr=1).step()
    left, _, right = np.linalg.svd(kernel.grad.flatten(1).numpy(), full_matrices=False)
    np.testing.assert_allclose(left.T @ -kernel.flatten(1).numpy() @ right.T, np.eye(8), atol=0.35)


def test_half_of_the_patches_hold_a_rare_structure_and_batches_replay():
    plan = plan_for((100, 100, 100), (1, 1, 1)).model_copy(update={"patch": (16, 16, 16)})
    classes = torch.zeros((1, 100, 100, 100), dtype=torch.uint8)
    classes[0, 97, 3, 50] = 1
    case = Case(torch.rand(classes.shape), classes, [np.array([[97, 3, 50]])])
    sampler = Sampler([case], plan, pl.recipe("none"), (0, 0), CPU)
    assert all(sampler.batch(step)[1][1].any() for step in range(30))
    assert torch.equal(sampler.batch(4)[0], sampler.batch(4)[0])
    assert not torch.equal(sampler.batch(4)[0], sampler.batch(5)[0])


@pytest.mark.parametrize("budget", ["quick", "published"])
def test_a_training_step_keeps_to_its_device_and_reads_nothing_back(cohort, budget):
    """Fake tensors refuse to mix devices or give up values, as a GPU would object or stall."""
    scans = check_cohort(cohort).labelled("T1w")
    plan, device = make_plan(scans, {}, budget), torch.device("meta")
    case = prepare_case(scans[0].scan, plan)
    steps = [kind() for name, kind in TRANSFORMS.items() if name != "call"] + [SynthSeg(em=True)]
    network = UNet(plan.network, 2)
    weights = network.state_dict()
    with FakeTensorMode() as mode:
        case = Case(mode.from_tensor(case.image), mode.from_tensor(case.classes), case.locations)
        weights = {name: mode.from_tensor(weight).to(device) for name, weight in weights.items()}
        network.load_state_dict(weights, assign=True)
        trainer = Trainer(
            network, plan, Sampler([case], plan, Pipeline("all", tuple(steps)), (0, 0), device), device
        )
        assert trainer.step(0, 0).device == device
        assert all(parameter.grad.device == device for parameter in network.parameters())
        with pytest.raises(RuntimeError, match="device"):
            torch.ones(2, device=device) + torch.ones(2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_augments_as_the_cpu_does_and_trains(cohort, tmp_path):
    image, labels = (torch.from_numpy(array)[None, None] for array in phantom())
    on_cpu, on_gpu = (pl.recipe("palette")(image.to(d), labels.to(d), seed=2)[0] for d in ("cpu", "cuda"))
    assert (on_cpu - on_gpu.cpu()).abs().mean() < 1e-3
    assert pl.ngf(image.cuda(), on_gpu) == pytest.approx(pl.ngf(image, on_cpu), abs=1e-3)
    assert train(cohort, tmp_path / "m", contrast="T1w", steps=200).card.device.startswith("GPU")
    [written] = predict(tmp_path / "m", [save(tmp_path / "new.nii", phantom(9)[0])], tmp_path)
    assert evaluate(written, save(tmp_path / "true.nii", phantom(9, label=2035)[1]))[0]["dice"] > 0.8


def test_a_model_segments_a_new_scan_on_its_own_grid_whatever_the_storage_order(model, tmp_path):
    image, labels = phantom(9, shape=(52, 40, 16), label=2035)
    affine = np.array([[1, 0, 0, -20], [0, 1.5, 0, 7], [0, 0, 3, 11], [0, 0, 0, 1]])
    first, reference = (
        save(tmp_path / "a.nii.gz", image, affine),
        save(tmp_path / "true.nii.gz", labels, affine),
    )
    scans = [first, stored_as(first, tmp_path / "b.nii", "PIL")]
    written = predict(model, scans, tmp_path / "out")

    assert [path.name for path in written] == ["a_pred.nii.gz", "b_pred.nii.gz"]
    for scan, path in zip(scans, written, strict=True):
        assert nib.load(path).shape == nib.load(scan).shape
        assert np.array_equal(nib.load(path).affine, nib.load(scan).affine)
    [score] = evaluate(written[0], reference)
    assert score["label"] == 2035 and score["dice"] > 0.85
    assert evaluate(*written)[0]["dice"] == 1


def test_the_sliding_window_equals_monais(model):
    loaded = load_model(model, CPU)
    patch = loaded.card.plan.patch
    image = torch.randn([2 * side for side in patch], generator=torch.manual_seed(0))
    axes = [torch.exp(-0.5 * ((torch.arange(side) - (side - 1) / 2) / (side / 8)) ** 2) for side in patch]
    weights = axes[0][:, None, None] * axes[1][:, None] * axes[2]
    with torch.no_grad():
        expected = sliding_window_inference(
            image[None, None],
            patch,
            1,
            lambda x: loaded.network(x).softmax(1),
            overlap=0.5,
            roi_weight_map=weights,
        )
        torch.testing.assert_close(sliding_window(loaded, image), expected[0], atol=1e-4, rtol=0)


def test_training_never_replaces_another_model_and_skips_the_same_one(cohort, model):
    before = (model / "weights.safetensors").stat().st_mtime_ns
    train(cohort, model, contrast="T1w", recipe="baseline", steps=100, device="cpu")
    with pytest.raises(pl.UserError, match="already exists"):
        train(cohort, model, contrast="T1w", recipe="palette", steps=100, device="cpu")
    assert (model / "weights.safetensors").stat().st_mtime_ns == before


def test_training_by_the_clock_records_its_steps(cohort, tmp_path):
    card = train(cohort, tmp_path / "m", contrast="T2w", minutes=0.005, device="cpu").card
    assert card.steps_done >= 1 and card.seconds >= 0.3


def test_one_bad_scan_leaves_no_prediction(model, tmp_path):
    good, bad = save(tmp_path / "good.nii.gz", phantom()[0]), tmp_path / "bad.nii.gz"
    bad.write_bytes(good.read_bytes()[:5000])
    with pytest.raises(pl.UserError, match=r"bad\.nii\.gz.*damaged"):
        predict(model, [good, bad], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_damaged_or_newer_models_are_named(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes(b"not weights")
    with pytest.raises(pl.UserError, match=r"weights\.safetensors.*damaged"):
        load_model(copy, CPU)
    (copy / "model.json").write_text(json.dumps({"format": "palettelab-model", "format_version": 99}))
    with pytest.raises(pl.UserError, match="newer"):
        load_model(copy, CPU)
