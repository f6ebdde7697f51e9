"""Planning, training and running a segmentation network."""
