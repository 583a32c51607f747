"""A loaded model at work: scheduling, threads and scoring."""
