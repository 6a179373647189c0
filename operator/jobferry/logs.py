"""The operator's log, as text or as a JSON object on each line."""

import logging

from pythonjsonlogger.json import JsonFormatter


def configure(*, as_json: bool) -> None:
    """Send the log to standard error: INFO and above from jobferry, and warnings from libraries."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter(["levelname", "message"], rename_fields={"levelname": "level"}, timestamp="time")
        if as_json
        else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("jobferry").setLevel(logging.INFO)
    # uvloop prints a traceback when a peer dies in mid-read. The request fails too, and says why.
    logging.getLogger("asyncio").addFilter(lambda record: "Fatal error on SSL" not in record.getMessage())


def about(kind: str, namespace: str, name: str) -> tuple[str, dict[str, str]]:
    """Return the words that begin a log line about an object, and that line's JSON fields."""
    field = "job" if kind == "BatchJob" else "backend" if kind.endswith("Backend") else "object"
    return f"{kind} {'/'.join(filter(None, [namespace, name]))}", {"namespace": namespace, field: name}
