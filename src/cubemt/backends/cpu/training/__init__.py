"""Int8 products and fused attention, with their backward passes."""
