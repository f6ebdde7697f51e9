format_version: 1
base: auglab
steps:
- palette:
    p: 0.5
    channel_p: 1.0
    single_region_p: 0.1
    clusters: [2, 6]
    split_p: 0.6
    cells: [2, 10]
    label_p: 0.5
    smallest_label: 4
    blur_sigmas: [0.0, 0.0, 0.0, 0.3, 0.5, 0.8]
    gain: [0.5, 2.0]
