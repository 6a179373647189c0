"""What PBS Pro, OpenPBS and Torque have kept of their common ancestor."""
