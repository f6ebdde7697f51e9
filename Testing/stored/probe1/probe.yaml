participants: people.csv
targets: [sex]
features:
  noise: {table: people.csv, columns: ['noise_*']}
  volumes: {table: people.csv, exclude: ['noise_*']}
title: Simulated
seeds: [0]
folds: 2
fractions: [50%]
trees: 5
permutations: 999
