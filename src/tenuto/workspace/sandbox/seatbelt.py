"""The sandbox on macOS, as a profile for `sandbox-exec`. It has not been run on a Mac.

Everything is denied unless a rule allows it, and a later rule wins. Each command has a sandbox of its own,
so commands can't signal each other, and reach a server on localhost only as an allowed host.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tenuto.workspace.protected import real
from tenuto.workspace.sandbox.layout import Layout

_PROGRAM = "/usr/bin/sandbox-exec"
_USER_TEMP_DIR, _USER_CACHE_DIR = 65537, 65538
"""For `confstr`. A bare `mktemp` and Apple's compilers use these folders, whatever TMPDIR says."""
_PROGRAMS = (
    "/usr",
    "/bin",
    "/System",
    "/Library/Developer",
    "/Applications/Xcode.app",
    "/opt/homebrew",
    "/dev",
)
_SERVICES = ("system.opendirectoryd.libinfo", "system.opendirectoryd.membership", "bsd.dirhelper", "logd")
_TLS_SERVICES = ("trustd.agent", "ocspd", "SecurityServer")
_DNS_SERVICES = ("networkd", "SystemConfiguration.configd", "SystemConfiguration.DNSConfiguration")
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl (regex #"^/dev/(null|zero|ttys[0-9]+|ptmx|fd/[0-9]+|dtracehelper)$"))"""
_WHOLE_NETWORK = """\
(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))"""
PROBE = (_PROGRAM, "-p", f"{_BASE}\n(allow file-read*)", "/usr/bin/true")


class _Profile:
    """Paths go in as parameters, so that no name can be read as part of the profile."""

    def __init__(self) -> None:
        self.rules, self._parameters = [_BASE], list[str]()
        self.services(_SERVICES)

    def paths(self, action: str, paths: Sequence[Path], match: str = "subpath") -> None:
        for path in paths:
            self.rules.append(f'({action} ({match} (param "P{len(self._parameters)}")))')
            self._parameters.append(f"-DP{len(self._parameters)}={path}")

    def services(self, names: Sequence[str]) -> None:
        self.rules += [f'(allow mach-lookup (global-name "com.apple.{name}"))' for name in names]

    def command(self, argv: Sequence[str]) -> list[str]:
        return [_PROGRAM, *self._parameters, "-p", "\n".join(self.rules), *argv]


def command(argv: Sequence[str], layout: Layout, temporary: Path, proxy_port: int | None) -> list[str]:
    profile, writable = _Profile(), [*layout.writable, temporary]
    profile.rules.append("(allow file-read*)")
    profile.paths("allow file-write*", _user_folders())
    around = [path for path in layout.hidden if any(inner.is_relative_to(path) for inner in writable)]
    profile.paths("deny file-read-data file-write*", around)
    profile.paths("allow file-read-data file-write*", writable)
    profile.paths("allow network-bind network-outbound", [temporary])
    profile.paths("deny file-write*", layout.read_only)
    profile.paths("allow file-write*", [path for path in layout.pinned if path.parent.name == "worktrees"])
    profile.paths("deny file-write*", [path for path in layout.read_only if path.name != "worktrees"])
    profile.paths("deny file-write-unlink", layout.pinned, "literal")
    profile.paths("deny file-read-data file-write*", [path for path in layout.hidden if path not in around])
    profile.paths("allow file-read-data", layout.shown)
    profile.services(_TLS_SERVICES)
    if layout.network:
        profile.rules.append(_WHOLE_NETWORK)
        profile.services(_DNS_SERVICES)
    else:
        # The loopback is the machine's own here, so connecting to any port would reach the user's servers.
        profile.rules.append('(allow network-bind network-inbound (local ip "localhost:*"))')
        profile.rules.append(f'(allow network-outbound (remote ip "localhost:{proxy_port}"))')
    return profile.command(argv)


def reader_command(argv: list[str], layout: Layout, visible: list[Path]) -> list[str]:
    profile = _Profile()
    profile.paths("allow file-read*", [Path("/")], "literal")
    profile.paths("allow file-read*", [*map(Path, _PROGRAMS), *visible])
    profile.paths("deny file-read-data", [p for p in layout.hidden if not layout.workspace.is_relative_to(p)])
    return profile.command(argv)


def _user_folders() -> list[Path]:
    with suppress(OSError, ValueError):
        return [real(name) for key in (_USER_TEMP_DIR, _USER_CACHE_DIR) if (name := os.confstr(key))]
    return []
