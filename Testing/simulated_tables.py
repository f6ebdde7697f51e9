"""A simulated table of participants and features, for probing."""

import numpy as np
import pandas as pd

from palettelab.probe.protocol import Target

QUICK = "seeds: [0]\nfolds: 2\nfractions: [50%, 100%]\ntrees: 5\npermutations: 999\n"


def people(count=60, seed=0):
    """`head` and `brain` tell the sex, and `cortex` and `ventricle` the age. The rest is noise."""
    rng = np.random.default_rng(seed)
    male, age = np.arange(count) % 2, rng.uniform(20, 80, count).round(1)
    table = {
        "participant_id": [f"sub-{number:03}" for number in range(count)],
        "sex": np.where(male, "M", "F"),
        "age": age,
        "site": [f"site{number % 7}" for number in range(count)],
    }
    signals = {"head": 3 * male, "brain": 3 * male, "cortex": -age / 5, "ventricle": age / 5}
    signals |= dict.fromkeys(("noise_a", "noise_b"), 0)
    return pd.DataFrame(
        table | {name: (one + rng.normal(size=count)).round(2) for name, one in signals.items()}
    )


def probe_file(folder, table=None, more=QUICK, targets="[sex, age]"):
    (people() if table is None else table).to_csv(folder / "people.csv", index=False)
    (folder / "probe.yaml").write_text(
        f"participants: people.csv\ntargets: {targets}\nfeatures:\n"
        "  noise: {table: people.csv, columns: ['noise_*']}\n"
        f"  volumes: {{table: people.csv, exclude: ['noise_*']}}\n{more}"
    )
    return folder / "probe.yaml"


def target(values, classes=(), subjects=None, groups=()):
    subjects = [f"s{number}" for number in range(len(values))] if subjects is None else list(subjects)
    return Target(
        "target", list(range(len(values))), subjects, list(map(float, values)), classes, list(groups)
    )
