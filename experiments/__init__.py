"""Tests of the three methods' claims. docs/experiments.md describes them."""
