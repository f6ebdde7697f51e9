"""The recipes that apply where none is named. Here `--help` and Slicer can read them without torch."""

TRAINING_RECIPE = "auglab+palette"
VARIANT_RECIPE = "palette"
