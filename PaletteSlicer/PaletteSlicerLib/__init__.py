"""All of PaletteSlicer that imports slicer, qt or ctk. It never imports torch."""
