"""The errors that the client raises."""


class JobferryError(Exception):
    """Says in one line why something could not be done. `code` is what the command line exits with."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


class TimedOut(JobferryError):
    """A job has not finished in the time that was allowed for the wait. It goes on."""

    def __init__(self, message: str) -> None:
        super().__init__(message, 124)


class JobFailed(JobferryError):
    """The job of an `Executor`'s call has failed, and the function has neither returned nor raised."""

    def __init__(self, message: str, reason: str = "", code: int = 1) -> None:
        super().__init__(message, code)
        self.reason = reason
