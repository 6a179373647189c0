"""The list that a watch begins with, and that replaces an expired watch.

The operator's informer and the board both list with this. They watch separately: kopf runs the operator's
watches, and hides the silences and errors that the board has to show.
"""

from collections.abc import Callable

from jobferry.kube.client import Api, Object, Resource


async def list_each(
    api: Api,
    resource: Resource,
    take: Callable[[Object], None],
    *,
    selector: str = "",
    fields: str = "",
    namespace: str = "",
) -> int:
    """Hand each object to `take`, and return the version at which a watch can go on.

    Only a page is held at a time, so memory depends on what `take` keeps of an object.
    """
    version = 0
    async for page in api.pages(resource, selector, fields=fields, namespace=namespace):
        version = version or int(page["metadata"]["resourceVersion"])
        for body in page["items"]:
            take(body)
    return version
