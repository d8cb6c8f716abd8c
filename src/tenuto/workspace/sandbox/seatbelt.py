"""The sandbox on macOS, as a profile for `sandbox-exec`. It has not been run on a Mac."""

from pathlib import Path

from tenuto.workspace.protected import Layout

_PROGRAM = "/usr/bin/sandbox-exec"
PROBE = (_PROGRAM, "-p", "(version 1)(allow default)", "/usr/bin/true")
_DEVICES = '(allow file-write* (regex #"^/dev/(null|zero|tty.*|ptmx|fd/.*|std(out|err)|dtracehelper)$"))'


def wrap(argv: list[str], layout: Layout) -> list[str]:
    """Later rules win. Paths go in as parameters, so that no name can be read as part of the profile."""
    parameters: list[str] = []

    def rule(action: str, path: Path, reach: str = "subpath") -> str:
        parameters.append(f"-DP{len(parameters)}={path}")
        return f'({action} ({reach} (param "P{len(parameters) - 1}")))'

    around = [path for path in layout.hidden if layout.workspace.is_relative_to(path)]
    rules = ["(version 1)", "(allow default)", "(deny file-write*)", _DEVICES]
    rules += [
        "(deny appleevent-send)",
        "(deny lsopen)",
        "(deny signal)",
        "(allow signal (target same-sandbox))",
    ]
    rules += [rule("deny file-read-data", path) for path in around]
    rules += [rule("allow file-read-data file-write*", path) for path in (*layout.writable, layout.temporary)]
    rules += [rule("deny file-write*", path) for path in layout.read_only]
    rules += [rule("deny file-write-unlink", path, "literal") for path in layout.pinned]
    rules += [rule("deny file-read-data file-write*", path) for path in layout.hidden if path not in around]
    rules += [] if layout.network else ["(deny network*)"]
    return [
        _PROGRAM,
        *parameters,
        "-p",
        "\n".join(rules),
        "/usr/bin/env",
        f"TMPDIR={layout.temporary}",
        *argv,
    ]
