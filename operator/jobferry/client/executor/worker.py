"""Makes the calls of one task on the site. It is sent there with cloudpickle, and needs nothing of jobferry.

Any Python 3 must be able to read it, so that it can say that it is the wrong one.
"""

import os
import pickle
import sys
import traceback

RESULT = "jobferry-result"


def main() -> int:
    """Leave a pickle of (kind, value, text) in the working folder, and return the exit code."""
    here = os.path.dirname(os.path.abspath(__file__))
    if os.path.exists(RESULT):
        os.remove(RESULT)
    wanted, found = sys.argv[1], ".".join(map(str, sys.version_info[:2]))
    if wanted != found:
        words = [
            "The function comes from Python ",
            wanted,
            ", but ",
            sys.executable,
            " on the site is ",
            found,
        ]
        return _leave("mismatch", b"", "".join(words) + "; give the Executor a python= of the same version")
    import cloudpickle

    del sys.argv[1:]
    sys.path.insert(1, os.getcwd())
    result = os.path.abspath(RESULT)
    try:
        with open(os.path.join(here, "function"), "rb") as file:
            function = pickle.load(file)
        with open(os.path.join(here, "calls"), "rb") as file:
            file.seek(8 * int(os.environ.get("JOBFERRY_INDEX", "0")))
            file.seek(int.from_bytes(file.read(8), "big"))
            calls = pickle.load(file)
        values = cloudpickle.dumps([function(*args, **kwargs) for args, kwargs in calls])
    except BaseException as error:
        text = traceback.format_exc()
        try:
            return _leave("raised", _pickled(error), text, result)
        except Exception:
            return _leave("raised", b"", text, result)
    return _leave("returned", values, "", result)


def _pickled(error: BaseException) -> bytes:
    """Pickle an exception, or its parts if its class cannot be called with its own `args`."""
    import cloudpickle

    try:
        whole: bytes = cloudpickle.dumps(error)
        if str(pickle.loads(whole)) == str(error):
            return whole
    except Exception:
        pass
    parts: bytes = cloudpickle.dumps((type(error), error.args, vars(error)))
    return parts


def _leave(kind: str, value: bytes, text: str, path: str = RESULT) -> int:
    with open(path + ".new", "wb") as file:
        pickle.dump((kind, value, text), file, 4)
    os.replace(path + ".new", path)
    sys.stderr.write(text)
    return 0 if kind == "returned" else 1


if __name__ == "__main__":
    sys.exit(main())
