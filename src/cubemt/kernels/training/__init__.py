"""Differentiable stand-ins that speed up training on a CPU."""
