cohort: {{ cohort | quoted }}
train_contrast: {{ (contrasts if contrasts[1:] else contrasts[0]) | quoted }}
{% if budget %}
budget: {{ budget }}
{% else %}
# budget: published    # the source's size and length; without this line, the budget follows the device
{% endif %}
{% if steps %}
steps: {{ steps }}
{% endif %}
{% if by %}
split_by: {{ by | quoted }}
{% endif %}
{% if regions %}
regions:
{% for name, labels in regions.items() %}
  {{ name | quoted }}: {{ labels | quoted }}
{% endfor %}
{% endif %}
