# Screens single transforms on a 2-D ENet, keeps those that raise Dice in every fold, and then trains three
# pipelines with and without them. Remove `planes` for 3-D networks.
{% include "common.yaml" %}
{% if not steps %}
epochs: 25
{% endif %}
test_contrasts: {{ contrasts | quoted }}
folds: 4
seeds: [0, 1, 2]
network: enet
planes: axial
sampling: uniform
{% if is_ct %}
normalisation: ct
{% else %}
# normalisation: ct    # the source's, for scans in Hounsfield units
{% endif %}
optimiser: adam
learning_rate: 5e-4
batch: 8
recipe: none
arms:
  improved:
{% for name in ["rotate", "scale", "shift", "shear", "noise", "blur", "brightness", "contrast", "gamma"] %}
  {{ name }}: {recipe: ct-{{ name }}, seeds: 0}
{% endfor %}
  improved-joint: {recipe: selected}
  base: {normalisation: min-max, loss: ce}
  base-joint: {normalisation: min-max, loss: ce, recipe: selected, against: base}
  resenc: {network: resenc}
  resenc-joint: {network: resenc, recipe: selected, against: resenc}
screen: [rotate, scale, shift, shear, noise, blur, brightness, contrast, gamma]
# test: {share: 0.2}   # subjects that the selection never sees
