{% include "common.yaml" %}
folds: 3
seeds: [0]             # use three to speak of the recipes, and not only of these models
validation: 0.2        # of each training fold's subjects, to choose the checkpoint on
deep_supervision: true
