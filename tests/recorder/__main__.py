"""Records what each release answers to jobferry's own questions: `make recordings`."""

import json
import sys

from jobferry import sandbox
from tests.recorder import arc, htcondor, slurm
from tests.recorder.names import RELEASES
from tests.servers import releases

SYSTEMS = {
    "slurm": (slurm, releases.SLURM),
    "htcondor": (htcondor, releases.HTCONDOR),
    "arc": (arc, releases.ARC),
}

for name in sys.argv[1:] or SYSTEMS:
    module, versions = SYSTEMS[name]
    for version in versions:
        with sandbox.workspace() as directory:
            for label, answers in module.record(directory, version).items():
                lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in answers.items())
                text = "{\n" + ",\n".join(lines) + "\n}\n"
                (RELEASES / f"{label}.json").write_text(text.replace(directory.name, "site"))
                print(f"Recorded {label}")
