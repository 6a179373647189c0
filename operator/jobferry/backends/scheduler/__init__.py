"""The batch systems that a login shell reaches: one shared backend, and a driver for each."""
