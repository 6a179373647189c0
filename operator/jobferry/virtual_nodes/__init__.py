"""Runs ordinary pods on batch systems, through a Node for each backend that offers one.

It only makes and watches BatchJobs, and reads their logs.
"""

from jobferry.virtual_nodes.assembly import RIGHTS as RIGHTS
from jobferry.virtual_nodes.assembly import VirtualNodes as VirtualNodes
