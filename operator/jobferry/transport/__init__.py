"""Ways to reach a site: SSH, a local shell and HTTP."""
