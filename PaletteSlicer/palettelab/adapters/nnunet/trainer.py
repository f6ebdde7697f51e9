"""nnU-Net's trainer, with a recipe as its only augmentation."""

import json
import math
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from palettelab.adapters.axes import Axes
from palettelab.adapters.nnunet.anatomy import case_axes, label_pairs
from palettelab.adapters.nnunet.patches import PatchTransform
from palettelab.augment.recipes import Recipe
from palettelab.augment.transform import Context
from palettelab.data.config import validate
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.documents import read_json

RECORD = "recipe.json"
STEPS_PER_VALIDATION_STEP = 5  # as in nnU-Net


class RecipeTrainer(nnUNetTrainer):
    """`palettelab nnunet` writes the subclass that sets `recipe`. Only training reads it."""

    recipe: ClassVar[dict[str, Any] | None] = None
    steps: ClassVar[int | None] = None
    origin: ClassVar[str | None] = None  # the recipe's file, beside which a `call` step's module may lie
    num_iterations_per_epoch: int

    # nnU-Net stores these arguments by their names, so they must be its own.
    def __init__(
        self,
        plans: dict[str, Any],
        configuration: str,
        fold: int,
        dataset_json: dict[str, Any],
        device: torch.device = torch.device("cuda"),  # noqa: B008
    ) -> None:
        if self.recipe is None:
            raise UserError("This trainer has no recipe. Write one that has, with `palettelab nnunet`.")
        if PlansManager(plans).get_configuration(configuration).previous_stage_name:
            raise UserError(
                f"'{configuration}' is the second stage of a cascade, and a recipe cannot augment the first "
                "stage's masks. Train 2d, 3d_fullres or 3d_lowres."
            )
        super().__init__(plans, configuration, fold, dataset_json, device)
        if self.steps:
            self.num_epochs = math.ceil(self.steps / self.num_iterations_per_epoch)
            self.num_iterations_per_epoch = math.ceil(self.steps / self.num_epochs)
            self.num_val_iterations_per_epoch = math.ceil(
                self.num_iterations_per_epoch / STEPS_PER_VALIDATION_STEP
            )

    def on_train_start(self) -> None:
        self._record_recipe()
        super().on_train_start()

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, ...]:
        mirrored, source = self.patch_transform.mirrored_axes(), self.patch_transform.source_shape()
        self.inference_allowed_mirroring_axes = mirrored or None
        self.print_to_log_file(
            f"Patches are cut from {list(source)}. Prediction mirrors axes {list(mirrored)}."
        )
        return None, False, source, mirrored

    def get_training_transforms(self, *_: Any, **__: Any) -> ComposeTransforms:
        labels = self.label_manager
        make_targets = self.get_validation_transforms(
            self._get_deep_supervision_scales(),
            regions=labels.foreground_regions if labels.has_regions else None,
            ignore_label=labels.ignore_label,
        )
        return ComposeTransforms([self.patch_transform, make_targets])

    @cached_property
    def patch_transform(self) -> PatchTransform:
        recipe = validate(self.recipe or {}, Recipe, Path(self.origin or type(self).__name__))
        plan, pairs = self.configuration_manager, label_pairs(self.dataset_json["labels"])
        axes, shared = self._dataset_axes()
        context = Context(
            axes.in_order(plan.spacing),
            axes.pairs(pairs),
            int(max(self.label_manager.all_labels)) + 1,
            hu_per_unit=self._hu_per_unit(),
        )
        transform = PatchTransform(
            recipe.pipeline(training=True),
            axes,
            axes.in_order(plan.patch_size),
            context,
            tuple(channel for channel, masked in enumerate(plan.use_mask_for_norm) if masked),
            self.label_manager.ignore_label,
        )
        self.print_to_log_file(f"The recipe '{recipe.name}' replaces nnU-Net's augmentation.")
        if pairs != () and not shared:
            self.print_to_log_file(
                "Nothing is mirrored: some labels have a side, and the scans do not state one orientation. "
                "To mirror, plan with the reader NibabelIOWithReorient or SimpleITKIOWithReorient."
            )
            return transform.without_mirrors()
        return transform

    def _hu_per_unit(self) -> float:
        """What nnU-Net divided the CT channel by; for a z-score of each scan, the dataset's typical value."""
        schemes = self.configuration_manager.normalization_schemes
        channel = schemes.index("CTNormalization") if "CTNormalization" in schemes else 0
        if schemes[channel] == "NoNormalization":
            return 1.0
        return self.plans_manager.foreground_intensity_properties_per_channel[str(channel)]["std"] or 1.0

    def _dataset_axes(self) -> tuple[Axes, bool]:
        """The axes of most cases, and whether all are known to have them."""
        dataset = self.dataset_class(self.preprocessed_dataset_folder)
        ndim, transpose = len(self.configuration_manager.patch_size), self.plans_manager.transpose_forward
        cases = [case_axes(dataset.load_case(name)[-1], transpose, ndim) for name in dataset.identifiers]
        for axes, count in Counter(filter(None, cases)).most_common(1):
            return axes, count == len(cases)
        return Axes(tuple(reversed(range(ndim))), (False,) * ndim), False

    def _record_recipe(self) -> None:
        """Keep the recipe with the results, which resumed runs and other folds must not mix with another."""
        folder = Path(self.output_folder_base)
        record = folder / RECORD
        if record.is_file() and read_json(record) == self.recipe:
            return
        if record.is_file() and any(folder.glob("fold_*/checkpoint_*.pth")):
            raise UserError(
                f"{folder}: this model was trained with another recipe, which is in its {RECORD}. "
                "Give the new recipe another `name`, or delete the folder."
            )
        with staged_files(folder) as stage:
            (stage / RECORD).write_text(json.dumps(self.recipe, indent=2) + "\n", encoding="utf-8")
