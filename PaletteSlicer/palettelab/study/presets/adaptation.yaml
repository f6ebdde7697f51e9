# Adapts models to a contrast without its labels, beside doing nothing and training on that contrast.
{% include "common.yaml" %}
adapt_to: {{ target | quoted }}
adaptation: 0.5        # of the training subjects who have both contrasts, those set aside to adapt to
folds: 3
seeds: [0]
arms:
{% for recipe in ["baseline", "palette"] %}
  {{ recipe }}:
{% for method in ["histogram", "entropy", "fixed-prototypes", "mp-uda", "tone-vote"] %}
  {{ recipe }} {{ method }}: {recipe: {{ recipe }}, adapt: {{ method }}}
{% endfor %}
{% endfor %}
  on target: {recipe: baseline, adapt: supervised}
