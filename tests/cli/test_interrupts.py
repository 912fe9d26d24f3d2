import subprocess
import sys

PROGRAM = """
import signal, sys, time
from cbir_dist.cli import app, main

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

@app.command()
def wait():
    Interrupted()
    time.sleep(30)

sys.argv[1:] = ["wait"]
main()
"""


def test_an_interrupt_that_arrives_in_a_finalizer_still_stops_the_command():
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert ended.returncode == 130 and "Traceback" not in ended.stderr
