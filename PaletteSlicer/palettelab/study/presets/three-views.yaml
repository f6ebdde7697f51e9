# One 2-D U-Net on the slices of three planes, with the contrasts as channels and nested regions as outputs.
{% include "common.yaml" %}
folds: 3
seeds: [0]
network: classic
planes: {axial: 2, coronal: 1, sagittal: 1}    # the weights of the fusion
sampling: balanced
loss: dice
optimiser: adam
recipe: {steps: [mirror]}
auroc: true
arms:
  three-views:
  axial-only: {planes: axial}
{% for value in groups %}
  {{ (by ~ " " ~ value ~ " only") | quoted }}: {train_on: { {{- by | quoted }}: [{{ value | quoted }}]}}
{% else %}
  # high-grade-only: {train_on: {grade: HGG}}    # by any column of participants.tsv
{% endfor %}
{% if regions | length > 1 %}
  whole-only: {regions: [{{ regions | first | quoted }}]}
  whole-mask: {outer_mask: whole-only}
{% endif %}
test: {share: 0.2}     # held-out subjects, which the ensemble of the folds segments
