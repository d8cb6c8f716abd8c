"""`python -m tests.fuzz HARNESS CPU_SECONDS`: fuzz one parser, guided by coverage if atheris is there."""

import os
import random
import sys
import time
import traceback
from importlib import import_module
from importlib.util import find_spec


def inputs(seed):
    rng = random.Random(seed)
    while True:
        yield rng.randbytes(rng.choice((24, 96, 256)))


def main(name, seconds):
    if guided := find_spec("atheris"):
        import atheris

        with atheris.instrument_imports(include=["tenuto"]):
            harness = import_module(f"tests.fuzz.{name}")
    else:
        harness = import_module(f"tests.fuzz.{name}")
    end, executions, findings = time.process_time() + seconds, 0, {}

    def attempt(data):
        """Go on after a finding, and show a few inputs for each place that fails."""
        nonlocal executions
        executions += 1
        try:
            harness.check(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            count = findings[place[:2]] = findings.get(place[:2], 0) + 1
            if count <= 5:
                print(f"{place.name}:{place.lineno} {error!r:.1500}\n  input {data.hex()}", flush=True)
        if time.process_time() > end:
            cpu, failed = time.process_time(), sum(findings.values())
            print(f"{name}: {executions:,} executions, {cpu:.0f} s of CPU, {failed:,} failed", flush=True)
            os._exit(bool(findings))  # libFuzzer would take SystemExit for a crash.

    if guided:
        atheris.Setup([name, "-max_len=256", "-len_control=0", "-verbosity=0"], attempt)
        atheris.Fuzz()
    for data in inputs(None):
        attempt(data)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
