"""Documents: a file becomes its translatable units, and the translated units a file."""
