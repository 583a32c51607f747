"""The command line: parse, call, print. Commands import PyTorch only when they run."""
