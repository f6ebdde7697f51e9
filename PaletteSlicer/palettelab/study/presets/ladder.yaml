# PALETTE's ablation ladder. Each rung adds one thing to the one before, and the last step is the fill swap.
{% include "synthesis.yaml" %}
arms:
  - baseline
  - kmeans             # intensity clusters, filled with noise
  - kmeans-labels      # labels get a fill of their own
  - noise-fill         # clusters are split into Voronoi cells
  - palette            # the scan's own texture in place of noise
ladders:
  baseline: [baseline, kmeans, kmeans-labels, noise-fill, palette]
