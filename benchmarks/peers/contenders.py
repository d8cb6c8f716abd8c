"""Who takes part, each in an environment of its own, and how one is run."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.peers.job import MODEL, PROMPT, WIDE_WINDOW, Job

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "benchmarks" / "results" / "peers.json"
ENVIRONMENTS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenuto-benchmarks"
SDK = "openai>=3.76,<3.77"
PYDANTIC_AI = "pydantic-ai-slim[openai]>=2.82,<2.83"
REQUIREMENTS = {
    "tenuto": [f"--editable={ROOT}"],
    "floor": [],
    "pydantic-ai": [PYDANTIC_AI],
    "pydantic-ai-harness": [PYDANTIC_AI, "pydantic-ai-harness>=0.36,<0.37"],
    "openai-agents": ["openai-agents>=0.28,<0.29"],
    "langchain": ["langchain>=1.7,<1.8", "langchain-openai>=1.8,<1.9", "langgraph-checkpoint-sqlite>=3.1,<4"],
    "agno": ["agno>=3.1,<3.2", "sqlalchemy[asyncio]>=2.1,<3"],
}
FRAMEWORKS = [name for name in REQUIREMENTS if name not in ("tenuto", "floor")]
COMMAND = "tenuto run"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "AGNO_TELEMETRY": "false",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass(frozen=True, slots=True)
class Finished:
    began: float
    cpu: float
    """Of the whole process, in seconds."""
    megabytes: float
    """Its peak, as last read before it ended. The count of `wait4` would start at our own peak."""
    lines: list[dict]
    status: int
    errors: str


def install(name: str) -> dict[str, str]:
    """Returns the versions of what was asked for."""
    if not (uv := shutil.which("uv", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")):
        raise SystemExit("This benchmark installs each contender with uv. Install uv.")
    python = ENVIRONMENTS / name / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, ENVIRONMENTS / name], check=True)
    wanted = [SDK, *REQUIREMENTS[name]]
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *wanted], check=True)
    listed = json.loads(
        subprocess.check_output([uv, "pip", "list", "-q", "--format=json", "--python", python])
    )
    names = {name, *(each.partition(">")[0].partition("[")[0] for each in wanted)}
    return {each["name"]: each["version"] for each in listed if each["name"] in names}


def command_line(name: str, jobs: list[Job], fence: bool) -> list[str]:
    if name != COMMAND:
        python = str(ENVIRONMENTS / name / "bin" / "python")
        given = json.dumps([asdict(job) for job in jobs])
        return [python, "-m", "benchmarks.peers.drive", name.replace("-", "_"), given, *["--fence"] * fence]
    (job,) = jobs
    model = ["--model", f"openai-chat:{MODEL}", "--base-url", job.url, "--context-window", str(WIDE_WINDOW)]
    settings = ["--workspace", job.folder, "--max-iterations", str(job.limit), "--json"]
    return [str(ENVIRONMENTS / "tenuto" / "bin" / "tenuto"), "run", *model, *settings, PROMPT]


def peak_megabytes(pid: int) -> float:
    """0 for a process that has just ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def launch(name: str, jobs: list[Job], *, fence: bool = False, seconds: float = 900) -> Finished:
    """Run the jobs in one fresh process, which inherits no variable, and kill it after `seconds`."""
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        environ = {
            "PATH": os.defpath,
            "HOME": home,
            "LANG": "C.UTF-8",
            "TENUTO_MASK": "false",
            **NO_TELEMETRY,
        }
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
        began = time.monotonic()
        process = subprocess.Popen(command_line(name, jobs, fence), cwd=ROOT, env=environ, **streams)
        timer = threading.Timer(seconds, os.kill, (process.pid, signal.SIGKILL))
        timer.daemon = True
        timer.start()
        megabytes = 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            megabytes = max(megabytes, peak_megabytes(process.pid))
            time.sleep(0.05)
        _, status, usage = ended
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        return Finished(
            began=began,
            cpu=usage.ru_utime + usage.ru_stime,
            megabytes=megabytes,
            lines=[json.loads(line) for line in output],
            status=process.returncode,
            errors=errors.read()[-2000:],
        )
