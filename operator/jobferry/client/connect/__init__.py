"""Makes a backend from the way that a user already reaches a site with `ssh`."""

from jobferry.client.connect.proposal import Proposal, propose

__all__ = ["Proposal", "propose"]
