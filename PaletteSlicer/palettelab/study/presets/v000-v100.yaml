# Choosing the checkpoint on real or on synthesised validation images. The two arms share one training.
{% include "synthesis.yaml" %}
recipe: auglab+palette
arms:
  v000: {checkpoint: v000}
  v100: {checkpoint: v100}
