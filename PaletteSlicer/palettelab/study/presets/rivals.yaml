# PALETTE against the other ways of training for unseen contrasts.
{% include "synthesis.yaml" %}
arms: [baseline, auglab, synthseg-em, gin, srcsm, palette, auglab+palette]
