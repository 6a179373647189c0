"""Writes and reads the mark of an orphan: a line of JSON that says which attempts it left in a scheduler."""

import re
from datetime import datetime

from pydantic import ValidationError

from jobferry.api.schema import Model
from jobferry.api.token import PATH_SAFE_TOKEN, Token
from jobferry.jobscript.layout import FOLDER_NAME
from jobferry.jobscript.records import NATIVE_ID


class Mark(Model):
    """Says that a folder's Secrets are to be removed once these attempts have ended."""

    site: str
    """Backends of other schedulers can share the workRoot, and would take the attempts for ended."""
    folder: str
    name: str
    """The job's."""
    attempts: dict[Token, str]
    """The scheduler's id by token, which is empty where the status had none."""
    submit_time: datetime | None = None
    """That of the earliest."""

    @property
    def line(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


def parse(text: str, root: str) -> list[Mark]:
    """Read the marks that are whole and lead to a job's folder under `root`. A job can write any of them."""
    marks = []
    for line in text.split("\n"):
        try:
            mark = Mark.model_validate_json(line)
        except ValidationError:
            continue
        sound = re.fullmatch(f"{re.escape(root)}/jobs/{FOLDER_NAME}/{FOLDER_NAME}", mark.folder) and all(
            re.fullmatch(PATH_SAFE_TOKEN, token) and re.fullmatch(f"({NATIVE_ID})?", native_id, re.ASCII)
            for token, native_id in mark.attempts.items()
        )
        if sound and (mark.submit_time is None or mark.submit_time.tzinfo):
            marks.append(mark)
    return marks
