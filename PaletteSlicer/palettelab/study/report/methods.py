"""The methods, in words fit for a paper, from the settings that the study ran with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from palettelab.metrics import HD95_DEFINITIONS
from palettelab.report.wording import count, listed
from palettelab.segment.plan import NETWORKS
from palettelab.stats.scores import present_metrics
from palettelab.study.manifest import ArmEntry, Manifest

_ALL = 1000  # names in a list: a paper leaves none out
_NORMALISATIONS = {
    "foreground": "z-scored over each scan's foreground",
    "min-max": "scaled from each scan's minimum and maximum to 0 and 1",
    "ct": "clipped to the 0.5th and 99.5th percentiles of the training fold's labelled voxels, "
    "and z-scored with their mean and SD",
}
_LOSSES = {"dice+ce": "the sum of cross-entropy and soft Dice", "ce": "cross-entropy", "dice": "soft Dice"}
_OPTIMISERS = {
    "muon": "Muon (with AdamW for the other parameters)",
    "adamw": "AdamW",
    "adam": "Adam",
    "sgd": "SGD with Nesterov momentum 0.99",
}
_SAMPLINGS = {
    "foreground": "drawn so that every other one lay on a foreground class",
    "balanced": "drawn half on a foreground class and half on slices without labels",
    "uniform": "drawn uniformly",
}
_ADAPTATIONS = {
    "histogram": "matched each scan to the mean histogram of the training scans",
    "entropy": "minimised the entropy of its predictions",
    "fixed-prototypes": "learnt from the nearest of the source model's class prototypes",
    "mp-uda": "learnt from the nearest of class prototypes that followed it with momentum (MP-UDA)",
    "tone-vote": "learnt from the source model's vote under the tone curves that made it most consistent",
    "supervised": "was instead trained from the start on those scans and their labels",
}
_CHECKPOINTS = {
    "last": "those of the last step",
    "v000": "those with the best Dice on validation patches, none of them synthesised (v000)",
    "v100": "those with the best Dice on validation patches, all of them synthesised (v100)",
}


def training(manifest: Manifest) -> str:
    arms = manifest.arms
    sentences = [
        *_design(manifest),
        _by_arm(arms, "The network was", _network),
        _by_arm(arms, "Its input was", lambda arm: _input(arm, arms)),
        _by_arm(arms, "Intensities were", lambda arm: _NORMALISATIONS[arm.plans[0].normalisation]),
        _by_arm(arms, "The loss was", lambda arm: _LOSSES[arm.plans[0].loss]),
        _by_arm(arms, "Training took", _schedule),
        _by_arm(arms, "Samples were", _sampling),
        *_augmentation(arms),
        *_restrictions(arms),
        _by_arm(arms, "The weights tested were", _checkpoint),
        *_adaptation(manifest),
    ]
    if manifest.screening:
        kept = listed((entry.arm for entry in manifest.screening if entry.kept), _ALL)
        sentences.append(
            "Candidate augmentations were kept if they raised Dice over their control in every fold"
            + (f" ({kept}), and were then trained jointly on the same folds." if kept else "; none did.")
        )
    if sized := [f"{name} ({_subjects(manifest, name)})" for name in manifest.test_sets]:
        sentences.append(
            f"The ensemble of each seed's {manifest.folds} fold models was tested on {listed(sized, _ALL)}, "
            "which took no part in training or selection."
        )
    return " ".join(sentences)


def scoring(scores: pd.DataFrame, manifests: Sequence[Manifest]) -> str:
    metrics, sentences = present_metrics(scores), []
    for manifest in manifests:
        unions = [
            f"{name} (label{'s' * (len(labels) > 1)} {listed(map(str, labels), _ALL)})"
            for name, labels in manifest.regions.items()
        ]
        sentences += [f"Scores were computed for {listed(unions, _ALL)}."] * bool(unions)
        if manifest.ignore is not None:
            sentences.append(f"Voxels with the label {manifest.ignore} were ignored in training and scoring.")
    if "hd95" in metrics:
        unknown = "as the scores' source defined it"
        definitions = {HD95_DEFINITIONS.get(name, unknown) for name in scores["hd95_definition"].unique()}
        sentences.append(f"HD95 was {', or '.join(sorted(definitions))}.")
    if not manifests:
        return " ".join(sentences)
    sentences.append("ASSD pooled both directions between the surfaces.")
    if tolerances := [f"{tolerance:g}" for tolerance in scores["nsd_tolerance"].dropna().unique()]:
        sentences.append(
            f"NSD was the share of both surfaces within {' or '.join(tolerances)} mm of the other."
        )
    if "volume_error" in metrics:
        sentences.append("The volume error was absolute, and relative to the reference.")
    if "auroc" in metrics:
        sentences.append("AUROC and AUPRC were computed from the voxels' probabilities.")
    for lesions in (manifest.lesions for manifest in manifests if manifest.lesions):
        sentences.append(
            "Lesion-wise scores followed BraTS 2023: reference components that touched after a dilation by "
            f"{lesions['dilation']:g} voxels were one lesion, and those up to {lesions['smallest_ml']:g} ml "
            "were ignored."
        )
    sentences.append(
        "A missed mask scored Dice 0 and the image's diagonal as its distances. "
        "A label that was absent from a reference was left out of every arm's mean."
    )
    return " ".join(dict.fromkeys(sentences))


def statistics(unseen: int, datasets: int) -> str:
    """`unseen` is the largest number of unseen contrasts in a setting."""
    text = (
        "The subject was the unit of analysis: scores were averaged over seeds, scans and labels within a "
        "subject first. Arms were compared on the scans and labels that both scored, by the mean paired "
        "difference, its paired t 95% interval and a two-sided Wilcoxon signed-rank test without zero "
        "differences."
    )
    if unseen > 1:
        text += (
            " The p-values of single unseen contrasts were Holm-corrected over the unseen contrasts of their "
            "comparison. The pooled figure is the mean over subjects of their unseen contrasts. The macro "
            "figure weighs the unseen contrasts equally, and was tested by flipping all of a subject's signs "
            "together."
        )
    text += " No correction was made over arms, labels or metrics."
    return text + " Datasets were never pooled." * (datasets > 1)


def _design(manifest: Manifest) -> Iterator[str]:
    contrasts = manifest.train_contrasts
    own = [scan.contrast for scan in manifest.scans.values() if scan.dataset == manifest.dataset]
    others = [contrast for contrast in own if contrasts != [contrast]]
    yield (
        f"Models were trained on {listed(contrasts, _ALL)}{' in turn' * (len(contrasts) > 1)}, in "
        f"{manifest.folds}-fold cross-validation by subject on {manifest.dataset} "
        f"({_subjects(manifest, manifest.dataset)})"
        f"{', with the same folds in every arm' * (len(manifest.arms) > len(contrasts))}."
    )
    if manifest.splits:
        yield f"The folds were those of {manifest.splits}."
    if others:
        yield f"Each was tested on its held-out subjects' {listed(own, _ALL)} scans."
    if manifest.validation:
        yield f"Of each fold's training subjects, {manifest.validation:.0%} were set aside for validation."

    def seeds_of(arm: ArmEntry) -> str:
        return count(len({run.seed for run in manifest.runs if run.arm == arm.name}), "seed")

    yield _by_arm(manifest.arms, "Each fold was trained with", seeds_of)
    yield "Spacing and patch size were derived from each fold's training subjects alone."


def _adaptation(manifest: Manifest) -> Iterator[str]:
    if not manifest.adapt_to:
        return
    yield (
        f"In each fold, the {manifest.adapt_to} scans of {_span(map(len, manifest.adaptation_subjects))} "
        "subjects were set aside for adaptation. No source model was trained on those subjects, the fold was "
        "not tested on them, and no adaptation read their labels."
    )
    adapted = _grouped((arm for arm in manifest.arms if arm.adapt), lambda arm: _ADAPTATIONS[str(arm.adapt)])
    for text, group in adapted.items():
        yield f"In {_names(group, manifest.arms)}, the model {text}."


def _subjects(manifest: Manifest, dataset: str) -> str:
    return count(
        len({scan.subject for scan in manifest.scans.values() if scan.dataset == dataset}), "subject"
    )


def _by_arm(arms: Sequence[ArmEntry], opening: str, describe: Callable[[ArmEntry], str]) -> str:
    """What holds for most arms, then the exceptions."""
    usual, *others = sorted(_grouped(arms, describe).items(), key=lambda group: -len(group[1]))
    exceptions = "".join(f"; for {_names(group, arms)}, {text}" for text, group in others)
    return f"{opening} {usual[0]}{exceptions}."


def _grouped(arms: Iterable[ArmEntry], describe: Callable[[ArmEntry], str]) -> dict[str, list[ArmEntry]]:
    groups: dict[str, list[ArmEntry]] = {}
    for arm in arms:
        groups.setdefault(describe(arm), []).append(arm)
    return groups


def _names(group: Sequence[ArmEntry], arms: Sequence[ArmEntry]) -> str:
    """By name or by training contrast where either is enough, and otherwise by both."""
    names, contrasts = {arm.name for arm in group}, {arm.train_contrast for arm in group}
    if sum(arm.name in names for arm in arms) == len(group):
        return listed((arm.name for arm in group), _ALL)
    if sum(arm.train_contrast in contrasts for arm in arms) == len(group):
        return listed((arm.train_contrast for arm in group), _ALL)
    return listed((f"{arm.name} on {arm.train_contrast}" for arm in group), _ALL)


def _network(arm: ArmEntry) -> str:
    plan = arm.plans[0]
    network = plan.network
    text = f"a {'light ' * network.light}{2 if plan.planes else 3}-D {NETWORKS[network.kind][0]}"
    text += f" of widths {network.widths[0]} to {_span(each.network.widths[-1] for each in arm.plans)}"
    text += ", with deep supervision" * network.deep_supervision
    if plan.regions:
        text += (
            f", with a sigmoid output for {'each of ' * (len(plan.regions) > 1)}{listed(plan.regions, _ALL)}"
        )
    return text


def _input(arm: ArmEntry, arms: Sequence[ArmEntry]) -> str:
    """Sizes are given as their range over the folds of all arms of this kind."""
    plan = arm.plans[0]
    alike = [
        each
        for other in arms
        for each in other.plans
        if (each.planes, each.budget, other.train_contrast) == (plan.planes, plan.budget, arm.train_contrast)
    ]
    patch = " × ".join(_span(each.patch[axis] for each in alike) for axis in range(2 if plan.planes else 3))
    spacing = " × ".join(_span(float(f"{each.spacing[axis]:.3g}") for each in alike) for axis in range(3))
    text = f"{listed(plan.planes)} slices" if plan.planes else "patches"
    text += f" of {patch} voxels at {spacing} mm" + f" in {plan.channels} channels" * (plan.channels > 1)
    if len(plan.planes) > 1:
        weights = " : ".join(f"{weight:g}" for weight in plan.planes.values())
        text += f", whose probabilities were fused with the weights {weights}"
    return text


def _schedule(arm: ArmEntry) -> str:
    plan = arm.plans[0]
    return (
        f"{_span(each.steps for each in arm.plans)} steps of {_OPTIMISERS[plan.optimiser]} on batches of "
        f"{plan.batch}, at a peak learning rate of {plan.learning_rate:g} with warm-up and polynomial decay"
    )


def _sampling(arm: ArmEntry) -> str:
    plan = arm.plans[0]
    return _SAMPLINGS["foreground" if plan.sampling == "balanced" and not plan.planes else plan.sampling]


def _checkpoint(arm: ArmEntry) -> str:
    """An arm that synthesises nothing has only real validation patches."""
    if arm.checkpoint != "v100":
        return _CHECKPOINTS[arm.checkpoint]
    from palettelab.augment.transforms import TRANSFORMS  # loads torch, which other reports do without

    applied = [name for step in arm.augmentation for name, given in step.items() if given.get("p", 1)]
    synthesises = any(getattr(TRANSFORMS.get(name), "synthesis", False) for name in applied)
    return _CHECKPOINTS["v100" if synthesises else "v000"]


def _span(values: Iterable[float]) -> str:
    """One number, or the range over the folds."""
    ordered = sorted(values)
    return "–".join(dict.fromkeys(f"{value:,g}" for value in (ordered[0], ordered[-1])))


def _augmentation(arms: Sequence[ArmEntry]) -> Iterator[str]:
    def steps(some: Iterable[dict[str, Any]]) -> str:
        named = [f"{name} (p = {given.get('p', 1):g})" for step in some for name, given in step.items()]
        return listed(named, _ALL)

    if not any(arm.augmentation or arm.recipe == "none" for arm in arms):
        return  # the first format did not record them
    shared = [step for step in arms[0].augmentation if all(step in arm.augmentation for arm in arms)]
    if shared:
        yield f"Augmentation{' in every arm' * (len({arm.name for arm in arms}) > 1)} had {steps(shared)}."

    def own(arm: ArmEntry) -> str:
        further = steps(step for step in arm.augmentation if step not in shared) or "nothing"
        return further + f", as the recipe {arm.recipe}" * (arm.recipe != arm.name and further != "nothing")

    if (groups := _grouped(arms, own)).keys() != {"nothing"}:
        verb = "added" if shared else "applied"
        clauses = (f"{_names(group, arms)} {verb} {text}" for text, group in groups.items())
        yield f"{'To that' if shared else 'As augmentation'}, {'; '.join(clauses)}."
    elif not shared:
        yield "There was no augmentation."


def _restrictions(arms: Sequence[ArmEntry]) -> Iterator[str]:
    def subjects(arm: ArmEntry) -> str:
        return " and ".join(
            f"whose {name} was {' or '.join(values)}" for name, values in arm.train_on.items()
        )

    for text, group in _grouped((arm for arm in arms if arm.train_on), subjects).items():
        yield f"Training of {_names(group, arms)} used only the subjects {text}."
    for mask, group in _grouped(
        (arm for arm in arms if arm.outer_mask), lambda arm: str(arm.outer_mask)
    ).items():
        yield f"The outermost region of {_names(group, arms)} was replaced by the mask from {mask}."
