"""What the backends that talk to a web service share. None has a folder that all its jobs' claims are in."""
