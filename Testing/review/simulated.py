"""A finished study without any training: its predictions are the labels, shifted."""

import nibabel as nib
import numpy as np

from palettelab.files.tables import write_table
from palettelab.metrics import score
from palettelab.stats.scores import COLUMNS
from palettelab.study.manifest import ArmEntry, Manifest, RunEntry, ScanEntry, prediction_file
from phantoms import LEVELS, phantom, save

AFFINE = np.array([[-2.0, 0, 0, 30], [0, 2, 0, -20], [0, 0, 2, 5], [0, 0, 0, 1]])
NAMES = {3: "speck", 7: "ball"}
SPECK = np.s_[2:4, 3:5, 4:6]


def truth(number):
    labels = phantom(number, label=7)[1]
    labels[SPECK] = 3
    return labels


def predicted(number, arm):
    """`steady` gets worse with the subject's number. `shaky` misses the speck, and adds noise."""
    labels = np.roll(truth(number), number, axis=1)
    if arm == "shaky":
        labels[labels == 3] = 0
        labels[18:, 22:, 18:] = 7 * (np.random.default_rng(number).random((8, 8, 6)) < 0.5)
    return labels


def simulated_study(root, subjects=4):
    results, scans, rows = root / "results", {}, []
    for number in range(subjects):
        subject = f"Smith{number}"
        labels = f"cohort/derivatives/labels/sub-{subject}/anat/sub-{subject}_dseg.nii.gz"
        save(root / labels, truth(number), AFFINE)
        for contrast in LEVELS:
            name, image = (
                f"{subject}_{contrast}",
                f"cohort/sub-{subject}/anat/sub-{subject}_{contrast}.nii.gz",
            )
            scan = nib.load(save(root / image, phantom(number, contrast=contrast)[0], AFFINE))
            scan.header["descrip"] = scan.header["aux_file"] = scan.header["db_name"] = b"Smith 1961"
            scan.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Smith, Jane"))
            nib.save(nib.Nifti1Image(scan.get_fdata(dtype=np.float32), None, scan.header), root / image)
            place = {"subject": subject, "contrast": contrast, "dataset": "cohort"}
            scans[name] = ScanEntry(**place, image=f"../{image}", labels=f"../{labels}")
            for arm in ("steady", "shaky"):
                save(results / "runs" / arm / prediction_file(name), predicted(number, arm), AFFINE)
                run = {"arm": arm, "seed": 0, "fold": 0, "train_contrast": "T1w", "scan": name}
                for record in score(predicted(number, arm), truth(number), (2, 2, 2)):
                    rows.append({**record, **place, **run, "label_name": NAMES[record["label"]]})
    write_table(results / "scores.csv", COLUMNS, rows)
    Manifest(
        title="Smith's study",
        dataset="cohort",
        folds=2,
        arms=[ArmEntry(train_contrast="T1w", name=arm, recipe=arm, plans=()) for arm in ("steady", "shaky")],
        scans=scans,
        runs=[
            RunEntry(train_contrast="T1w", arm=arm, seed=0, fold=0, folder=f"runs/{arm}")
            for arm in ("steady", "shaky")
        ],
    ).write(results)
    return results
