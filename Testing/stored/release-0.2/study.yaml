cohort: simulated.csv
train_contrast: T1w
arms: [none, recipe.yaml]
folds: 2
steps: 60
