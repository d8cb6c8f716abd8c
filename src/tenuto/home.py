"""Where Tenuto keeps the user's files. TENUTO_HOME puts config and data in one folder."""

import os
from pathlib import Path


def _chosen_home() -> Path | None:
    home = os.environ.get("TENUTO_HOME")
    return Path(home).expanduser().absolute() if home else None


def config_dir() -> Path:
    import platformdirs

    return _chosen_home() or platformdirs.user_config_path("tenuto")


def data_dir() -> Path:
    import platformdirs

    return _chosen_home() or platformdirs.user_data_path("tenuto")


def cache_dir() -> Path:
    """For what can be fetched again. It stays put under TENUTO_HOME, so that homes share one download."""
    import platformdirs

    return platformdirs.user_cache_path("tenuto")
