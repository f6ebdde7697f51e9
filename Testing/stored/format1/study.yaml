cohort: simulated.csv
train_contrast: T1w
arms: [baseline]
folds: 2
steps: 60
