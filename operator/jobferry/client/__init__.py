"""All that a user does with jobs. `interface.py` is its door, and the command line goes through that too."""
