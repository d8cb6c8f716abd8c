"""The rule to offer for "always", when it can safely cover more than the one command."""

import re

from tenuto.permissions.shell.syntax import parse

_SCRIPT_RUNNERS = {"npm run", "pnpm run", "yarn run", "bun run"}
_PREFIXES = {
    *("ls", "cat", "head", "tail", "wc", "grep", "diff", "stat", "du", "which", "mkdir"),
    *("pytest", "mypy", "pyright", "black", "flake8", "tsc", "eslint", "prettier", "jest", "vitest", "rspec"),
    *("ruff check", "ruff format", "npm test", "pnpm test", "yarn test", "bun test", "mix test"),
    *("cargo build", "cargo check", "cargo test", "cargo clippy", "cargo fmt", "dotnet build", "dotnet test"),
    *("go build", "go test", "go vet", "go fmt", "swift build", "swift test"),
    *("git status", "git log", "git diff", "git show", "git blame", "git add", "git commit"),
}
"""Only known programs are listed, since any other may be an interpreter or run its arguments."""


def prefix_rule(command: str) -> str | None:
    """`npm test -- -u` gives `shell(npm test *)`. `None` for an unknown program, or for several commands."""
    script = parse(command)
    if not script.plain or len(script.commands) != 1:
        return None
    words = [word.text for word in script.commands[0].words]
    if " ".join(words[:2]) in _SCRIPT_RUNNERS and words[2:] and re.fullmatch(r"\w[\w:.-]*", words[2]):
        return f"shell({' '.join(words[:3])} *)"
    prefix = next((start for start in (" ".join(words[:2]), *words[:1]) if start in _PREFIXES), None)
    return prefix and f"shell({prefix} *)"
