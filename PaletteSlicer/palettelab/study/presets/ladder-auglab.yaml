# PALETTE's ablation ladder on top of AugLab. The last step is the fill swap.
{% include "synthesis.yaml" %}
arms:
  - auglab
  - auglab+kmeans          # intensity clusters, filled with noise
  - auglab+kmeans-labels   # labels get a fill of their own
  - auglab+noise-fill      # clusters are split into Voronoi cells
  - auglab+palette         # the scan's own texture in place of noise
ladders:
  auglab: [auglab, auglab+kmeans, auglab+kmeans-labels, auglab+noise-fill, auglab+palette]
