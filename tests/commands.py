"""Running the real `cbir` command."""

import json
import os
import subprocess
import sys
from pathlib import Path

CBIR = str(Path(sys.executable).with_name("cbir"))


def cbir(*args, code=0, env=None, **options):
    """Run it, and check its exit code and that it showed no traceback."""
    done = subprocess.run(
        [CBIR, *map(str, args)], capture_output=True, text=True, env=os.environ | (env or {}), **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stderr
    return done


def cbir_json(*args, **options):
    """The JSON lines that it prints."""
    return [json.loads(line) for line in cbir(*args, "--json", **options).stdout.splitlines()]
