"""Training and fine-tuning: corpus, batches, losses, oracles and the loop."""
