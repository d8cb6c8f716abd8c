"""Runs the real `tenuto` command, in a process of its own."""

import json
import os
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "tenuto"]


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        """Standard output, which must be exactly one line."""
        assert self.stdout.count("\n") == 1, (self.stdout, self.stderr)
        return json.loads(self.stdout)

    @property
    def events(self):
        return [json.loads(line) for line in self.stderr.splitlines()]


def start(*arguments, env=None, **options):
    """A running command. Its standard input is empty and its output is piped, unless `options` say not."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], env=environment, **streams | options)


def finish(process, input=None, timeout=90):
    try:
        out, err = process.communicate(input.encode() if isinstance(input, str) else input, timeout)
    finally:
        process.kill()
    return Finished(process.args, process.returncode, (out or b"").decode(), (err or b"").decode())


def tenuto(*arguments, input=None, **options):
    """Run a command to its end. `options` are Popen's, such as `cwd`; `env` adds to the environment."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    return finish(start(*arguments, **options), input)


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
