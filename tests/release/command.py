"""Runs the entry point in a real process, forked from one that has paid for the slow imports once."""

import contextlib
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path


class Command:
    def __init__(self, scratch):
        self._streams = [Path(scratch) / "stdout", Path(scratch) / "stderr"]
        self._parent = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._pid = None

    def __call__(self, *arguments, **variables):
        self.start(*arguments, **variables)
        return self.finish()

    def start(self, *arguments, **variables):
        order = [
            list(map(str, arguments)),
            os.environ | variables,
            os.getcwd(),
            list(map(str, self._streams)),
        ]
        print(json.dumps(order), file=self._parent.stdin, flush=True)
        self._pid = int(self._parent.stdout.readline())

    def signal(self, number):
        os.kill(self._pid, number)

    def finish(self):
        from tests.support.cli import Finished

        status, self._pid = int(self._parent.stdout.readline()), None
        return Finished([], status, *(path.read_text() for path in self._streams))

    def close(self):
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                self.signal(signal.SIGKILL)
        self._parent.communicate()


def _serve():
    import tenuto
    from tenuto.cli.main import main

    for name in ("click", "httpcore2", "httpcore2._backends.anyio", "openai.resources.chat", "psutil"):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    for name in ("Agent", "workspace_tools", "Hooks"):
        getattr(tenuto, name)
    sys.argv = ["tenuto", "run", "--help"]
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink), contextlib.suppress(SystemExit):
        main()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    gc.freeze()
    while line := sys.stdin.buffer.readline():
        if pid := os.fork():
            print(pid, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
            continue
        arguments, variables, folder, streams = json.loads(line)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for number, path in enumerate(streams, 1):
            os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
        os.environ.clear()
        os.environ.update(variables)
        os.chdir(folder)
        sys.argv = ["tenuto", *arguments]
        main()


if __name__ == "__main__":
    _serve()
