cohort: simulated.csv
train_contrast: T1w
adapt_to: T2w
splits: splits.json
steps: 100
recipe: baseline
arms:
  source:
  adapted: {adapt: tone-vote}
