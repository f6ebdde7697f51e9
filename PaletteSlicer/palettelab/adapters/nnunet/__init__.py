"""A recipe in place of nnU-Net v2's augmentation. Only `trainer` imports nnU-Net."""
