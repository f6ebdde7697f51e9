"""Low-level torch work. Whatever depends on the kind of device is in this package."""
