"""Package caches for sandboxed commands. Each workspace has its own, and they are kept between runs.

The user's own caches stay read-only, since a package planted there would later run outside the sandbox.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tenuto import home
from tenuto.workspace.protected import real
from tenuto.workspace.sandbox.tmp import remove_tree

_ALWAYS_MOVED = {
    "XDG_CACHE_HOME": ".cache",
    "PIP_CACHE_DIR": ".cache/pip",
    "UV_CACHE_DIR": ".cache/uv",
    "UV_TOOL_DIR": ".local/share/uv/tools",
    "POETRY_CACHE_DIR": ".cache/pypoetry",
    "CONDA_PKGS_DIRS": ".conda/pkgs",
    "npm_config_cache": ".npm",
    "npm_package_config_node_gyp_devdir": ".cache/node-gyp",
    "pnpm_config_store_dir": ".local/share/pnpm/store",
    "YARN_GLOBAL_FOLDER": ".yarn/berry",
    "BUN_INSTALL_CACHE_DIR": ".bun/install/cache",
    "GOCACHE": ".cache/go-build",
    "GRADLE_USER_HOME": ".gradle",
    "COMPOSER_CACHE_DIR": ".cache/composer",
    "BUNDLE_USER_CACHE": ".bundle/cache",
    "GEM_SPEC_CACHE": ".gem/specs",
    "CCACHE_DIR": ".cache/ccache",
}
"""Each variable, and its usual folder under the user's home."""
_MAVEN = "maven.repo.local"
_MOVED_TO_DOWNLOAD = {
    "CARGO_HOME": ".cargo",
    "GOMODCACHE": "go/pkg/mod",
    "GOPATH": "go",
    "NUGET_PACKAGES": ".nuget/packages",
    "PUB_CACHE": ".pub-cache",
    "HEX_HOME": ".hex",
    "DENO_DIR": ".cache/deno",
    "COREPACK_HOME": ".cache/node/corepack",
    "HF_HOME": ".cache/huggingface",
    _MAVEN: ".m2/repository",
}
"""These work read-only. With nothing to download from, the user's full one is better than an empty one."""
_KEPT_IF_PRESENT = {
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
    "CYPRESS_CACHE_FOLDER": ".cache/Cypress",
    "POETRY_VIRTUALENVS_PATH": ".cache/pypoetry/virtualenvs",
}
"""These hold installed programs, which commands must still find."""
_SETTINGS = {"CARGO_HOME": "config.toml", "GRADLE_USER_HOME": "gradle.properties"}


def all_caches() -> Path:
    return real(home.data_dir()) / "caches"


def cache_of(workspace: Path) -> Path:
    """Made if need be. Its time of change says when it was last used."""
    folder = all_caches() / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]
    folder.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    os.utime(folder)
    return folder


def cache_variables(cache: Path, writable: Sequence[Path], *, downloads: bool) -> dict[str, str]:
    """A cache that already lies in a writable folder stays there."""
    variables, user = {}, Path(os.path.expanduser("~"))
    for name, usual in (_ALWAYS_MOVED | _MOVED_TO_DOWNLOAD | _KEPT_IF_PRESENT).items():
        given = os.environ.get(name) or os.environ.get(name.upper())
        own = Path(given or user / usual)
        if not own.is_absolute() or any(map(real(own).is_relative_to, writable)):
            continue
        keep = name in _KEPT_IF_PRESENT or (name in _MOVED_TO_DOWNLOAD and not downloads)
        folder = own if keep and os.path.isdir(own) else cache / name.lower()
        variables[name] = str(folder)
        if name.upper() in os.environ:
            variables[name.upper()] = str(folder)
        if name in _SETTINGS and folder != own and os.path.exists(own / _SETTINGS[name]):
            _link(folder / _SETTINGS[name], own / _SETTINGS[name])
    # The cache is another mount, so uv can't link from it, and would warn of that each time.
    variables["UV_LINK_MODE"] = os.environ.get("UV_LINK_MODE", "copy")
    if repository := variables.pop(_MAVEN, None):
        variables["MAVEN_OPTS"] = f"-D{_MAVEN}={repository} {os.environ.get('MAVEN_OPTS', '')}".strip()
    return variables


def _link(link: Path, target: Path) -> None:
    """Commands can write here, so a folder that one of them replaced with a link is not followed."""
    with suppress(OSError):
        link.parent.mkdir(exist_ok=True)
        if not link.parent.is_symlink():
            link.symlink_to(target)


def prune_caches(unused_since: float | None = None, dry_run: bool = False) -> int:
    """Remove the caches that no run has used since that time, or all. Returns their size in bytes."""
    size = 0
    for cache in all_caches().glob("*"):
        if unused_since is None or cache.stat().st_mtime < unused_since:
            for parent, _, names in os.walk(cache):
                with suppress(OSError):
                    size += sum(os.lstat(os.path.join(parent, name)).st_size for name in names)
            if not dry_run:
                remove_tree(cache)
    return size
