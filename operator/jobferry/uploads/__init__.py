"""The folders that users send to a site: how one is described, and how a site stores it."""
