"""The engine's own process: serve one GGUF file on loopback, and report the address."""

import math
import os
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from tenuto.models.local.child import Parent

_WARNINGS_AND_ERRORS = 2
_PROMPT_CACHE_MIB = 1024
"""Holds the prefixes of other conversations, such as a parent's while its sub-agent works."""


def usable_cores() -> int:
    """More threads than cores slow the engine many times over, so heed affinity and a container's quota."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def main() -> None:
    parent = Parent()
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = parent.arguments["path"]
    params.n_ctx = parent.arguments["window"]
    params.chat_template = parent.arguments["template"]
    params.use_jinja = True
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [parent.arguments["key"]]
    params.ui = False
    params.n_parallel = 1
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = usable_cores()
    params.warmup = False
    params.verbosity = _WARNINGS_AND_ERRORS
    server = xllamacpp.Server(params)
    parent.report(server.listening_address)
    threading.Event().wait()


if __name__ == "__main__":
    main()
