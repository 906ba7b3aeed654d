"""Running a shell command confined: what it may touch, the programs that enforce that, and its way to the network."""
