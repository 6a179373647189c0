"""Errors that cross layers."""

from enum import StrEnum

from jobferry.api.status import Reason


class NotReadyReason(StrEnum):
    """The reasons of a backend's Ready condition, when it is false."""

    CONNECTING = "Connecting"
    INVALID = "InvalidSpec"
    LOCAL_NOT_ALLOWED = "LocalNotAllowed"
    MISSING_REFERENCE = "MissingReference"
    INVALID_CREDENTIALS = "InvalidCredentials"
    CERTIFICATE_EXPIRED = "CertificateExpired"
    TOKEN_EXPIRED = "TokenExpired"
    UNTRUSTED_CERTIFICATE = "UntrustedCertificate"
    HOST_NOT_ALLOWED = "HostNotAllowed"
    FORWARDING_REFUSED = "ForwardingRefused"
    UNREACHABLE = "Unreachable"
    HOST_KEY_MISMATCH = "HostKeyMismatch"
    AUTHENTICATION_FAILED = "AuthenticationFailed"
    ONE_TIME_PASSWORD = "OneTimePasswordRequired"
    LOGIN_REQUIRED = "LoginRequired"
    FORCED_COMMAND = "ForcedCommand"
    SESSION_REFUSED = "SessionRefused"
    SHELL_FAILED = "ShellFailed"
    SETUP_FAILED = "SetupFailed"
    WORK_ROOT_UNUSABLE = "WorkRootUnusable"
    SCHEDULER_NOT_FOUND = "SchedulerNotFound"
    SCHEDULER_DOWN = "SchedulerDown"
    RATE_LIMITED = "RateLimited"
    UNREADABLE_REPLY = "UnreadableReply"
    MEMBER_NOT_FOUND = "MemberNotFound"
    NO_MEMBER_READY = "NoMemberReady"
    INTERNAL_ERROR = "InternalError"


class BackendError(Exception):
    """The backend as a whole did not answer. This says nothing about any one job."""

    def __init__(self, reason: NotReadyReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Unanswered(BackendError):
    """A request to the backend got no answer, but may have taken effect all the same."""

    def __init__(self, reason: NotReadyReason, message: str, *, lasting: bool = False) -> None:
        """`lasting` says that the same request would probably fail in the same way."""
        super().__init__(reason, message)
        self.lasting = lasting


class Refusal(Exception):
    """A job cannot run on a backend as it is written."""

    def __init__(self, message: str, reason: Reason = Reason.REJECTED) -> None:
        super().__init__(message)
        self.reason = reason
