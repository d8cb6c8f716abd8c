"""Where a conversation's worktree is, and running git there."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from tenuto import home
from tenuto.util.errors import TenutoError
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.git import file_name

_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0")
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Tenuto"), ("EMAIL", "tenuto@localhost"))
}
_COPIED_SETTINGS = (
    r"^core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|excludesfile|sharedrepository)$"
)


class WorktreeError(TenutoError):
    """A worktree can't be made, opened or committed."""


class RunGit(Protocol):
    def __call__(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> str: ...


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    check: bool = True,
    env: Mapping[str, str] | None = None,
) -> str:
    """Its output, less the last line end. With `check` off, a failure gives no text."""
    if not shutil.which("git"):
        raise WorktreeError("git is not on PATH. Install it.")
    # Variables such as GIT_DIR, as in a git hook, would point these commands at the user's checkout.
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG")}
    done = subprocess.run(
        ["git", *_NO_HOOKS, *arguments],
        cwd=folder,
        env={**kept, **_IDENTITY, "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **(env or {})},
        input=stdin,
        capture_output=True,
        start_new_session=True,
        check=False,
    )
    if done.returncode and check:
        raise WorktreeError(
            f"git {arguments[0]} failed: {one_line(done.stderr.decode(errors='replace'), 600)}"
        )
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def worktrees() -> Path:
    return Path(os.path.realpath(home.data_dir())) / "worktrees"


@dataclass(slots=True)
class Place:
    """It is stored beside the worktree, out of the model's reach, and trusted over the `.git` file in it."""

    conversation: str
    repository: Path
    common: Path
    """The repository's git folder."""
    prefix: str
    """The workspace's path within the repository."""
    branch: str
    base: str
    copied: list[str] = field(default_factory=list)
    made: float = 0.0
    """When its files were checked out."""
    released: bool = False
    """Its work is committed, and the branch is free."""

    @property
    def folder(self) -> Path:
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", self.repository.name).strip("-")[:40] or "repository"
        return worktrees() / f"{name}-{file_name(f'{self.repository} {self.conversation}')[:12]}"

    @property
    def workspace(self) -> Path:
        return self.folder / self.prefix

    @property
    def admin(self) -> Path:
        """Git's own folder for this worktree."""
        return self.common / "worktrees" / self.folder.name

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def record(self) -> Path:
        return self.folder.with_suffix(".json")

    @property
    def is_made(self) -> bool:
        return self.record.exists() and self.folder.is_dir()

    def save(self) -> None:
        fields = {name: getattr(self, name) for name in self.__slots__}
        (draft := self.record.with_suffix(".new")).write_text(
            json.dumps({"version": 1, **fields}, default=str)
        )
        draft.replace(self.record)

    @classmethod
    def load(cls, record: Path) -> "Place":
        try:
            fields = json.loads(record.read_bytes())
            del fields["version"]
            return cls(**fields | {name: Path(fields[name]) for name in ("repository", "common")})
        except (ValueError, TypeError, KeyError) as error:
            raise WorktreeError(f"{record} is damaged. Move it and the folder of that name away.") from error

    def in_repository(self, *arguments: str, check: bool = True) -> str:
        """Only for commands that read no file of a work tree, so that no filter can run."""
        return git(self.common, *arguments, check=check, env={"GIT_DIR": str(self.common)})

    def on_head(self, *arguments: str, check: bool = True) -> str:
        """As `in_repository`, with the worktree's HEAD."""
        places = {"GIT_DIR": str(self.admin), "GIT_COMMON_DIR": str(self.common)}
        return git(self.common, *arguments, check=check, env=places)

    def tip(self) -> str:
        return self.in_repository("rev-parse", "-q", "--verify", f"{self.ref}^{{commit}}", check=False)

    def head(self) -> str:
        return self.on_head("rev-parse", "-q", "--verify", "HEAD^{commit}", check=False)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Git fails if it lists a repository's worktrees while another is half made."""
        folder = os.open(self.common, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    @contextmanager
    def isolated(self) -> Iterator[RunGit]:
        """Git on the worktree's files and the repository's objects, with no config that names a program.

        It works on a copy of the index, which replaces the worktree's if the block ends well.
        """
        settings = self.in_repository("config", "-z", "--get-regexp", _COPIED_SETTINGS, check=False)
        with tempfile.TemporaryDirectory(prefix="git-", dir=worktrees()) as name:
            scratch = Path(name)
            for folder in ("refs", "info"):
                (scratch / folder).mkdir()
            (scratch / "HEAD").write_text("ref: refs/heads/unused\n")
            sha256 = "[extensions]\nobjectformat = sha256\n" if len(self.base) > 40 else ""
            (scratch / "config").write_text(
                f"[core]\nrepositoryformatversion = 1\nsplitIndex = false\n{sha256}"
            )
            for source in (
                self.admin / "index",
                *self.admin.glob("sharedindex.*"),
                self.common / "info/exclude",
            ):
                if source.is_file():
                    shutil.copy2(source, scratch / ("info" if source.name == "exclude" else ""))
            pairs = [item.partition("\n") for item in settings.split("\0")[:-1]]
            env = {
                "GIT_DIR": name,
                "GIT_WORK_TREE": str(self.folder),
                "GIT_OBJECT_DIRECTORY": str(self.common / "objects"),
                "GIT_CONFIG_GLOBAL": os.devnull,
                "GIT_CONFIG_NOSYSTEM": "1",
                "GIT_CONFIG_PARAMETERS": "",
                "GIT_CONFIG_COUNT": str(len(pairs)),
            }
            for at, (key, has_value, value) in enumerate(pairs):
                env |= {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value if has_value else "true"}
            yield partial(git, self.folder, env=env)
            if (scratch / "index").exists():
                # The model could have left a link in the place of either file.
                for name in ("index", "index.lock"):
                    (self.admin / name).unlink(missing_ok=True)
                shutil.copy2(scratch / "index", self.admin / "index")

    def repair(self) -> None:
        """Write the files that tie the worktree to its repository, whatever was done to them."""
        pointer = self.folder / ".git"
        if pointer.is_dir() and not pointer.is_symlink():
            pointer.rename(self.folder.with_suffix(f".git-{os.urandom(4).hex()}"))
        self.admin.mkdir(parents=True, exist_ok=True)
        files = {
            pointer: f"gitdir: {self.admin}",
            self.admin / "gitdir": pointer,
            self.admin / "commondir": "../..",
        }
        for path, text in files.items():
            path.unlink(missing_ok=True)
            path.write_bytes(os.fsencode(f"{text}\n"))
        if not self.head():
            (self.admin / "HEAD").unlink(missing_ok=True)
            (self.admin / "HEAD").write_text(f"{self.tip() or self.base}\n")
        (self.admin / "HEAD.lock").unlink(missing_ok=True)
