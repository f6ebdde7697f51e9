# Real texture in place of noise, from each training contrast to each other one, and label by label.
{% include "synthesis.yaml" %}
arms: [noise-fill, palette]    # add flat-fill to tell noise removed from texture added
ladders:
  fill: [noise-fill, palette]
