"""One search loop for every architecture; the methods differ in how they pick the next rows."""
