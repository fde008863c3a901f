"""How long a user waits, in wall time: for the import, a full rebuild, and one with nothing to do."""

import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from timing import race, verdict


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        rebuild = python("-m", "vlmcap", "rebuild", "--out", folder)
        full, _ = race({"rebuild, everything": rebuild}, rounds=1, clock=time.perf_counter)
        quick = {
            "python": python("-c", ""),
            "import vlmcap": python("-c", "import vlmcap"),
            "rebuild, idle": rebuild,
        }
        best, _ = race(quick, clock=time.perf_counter)
    met = [
        verdict("seconds to start Python and import vlmcap", best["import vlmcap"], at_most=0.1),
        verdict("seconds for a full rebuild", full["rebuild, everything"], at_most=90),
        verdict("seconds for an idle rebuild", best["rebuild, idle"], at_most=2),
    ]
    sys.exit(not all(met))
