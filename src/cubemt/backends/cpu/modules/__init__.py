"""Int8 replacements for the models' modules."""
