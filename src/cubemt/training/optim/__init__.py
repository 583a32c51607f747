"""One update: the objective, its gradient and the optimisers."""
