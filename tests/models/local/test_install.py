import asyncio
import random
import shutil
from types import SimpleNamespace

import pytest

from tenuto.core.errors import ModelError
from tenuto.models.local.install import install
from tenuto.models.local.source import parse_source
from tenuto.util.errors import SettingsError
from tests.support.tiny_model import published_files

FILE = "acme/small/q4/small model.gguf"
CONTENT = b"GGUF" + random.Random(0).randbytes(3_000_000)


def get(name=f"local:{FILE}"):
    said = []
    source = parse_source(name)
    asyncio.run(install(source, said.append))
    return source.path, said


def kept(cache):
    return [path.name for path in cache.rglob("*") if not path.is_dir() and path.name != ".lock"]


def publish_embedded(hub):
    hub.files = {f"HuggingFaceTB/SmolLM3-3B/{name}": data for name, data in published_files().items()}


def interrupt(hub, name=f"local:{FILE}", at="Downloading 3.0 MB: 30%"):
    async def scenario():
        def progress(line):
            if line >= at and line.startswith(at.split(":")[0]):
                task.cancel()

        task = asyncio.create_task(install(parse_source(name), progress))
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(scenario())
    hub.cut_after, hub.stall = None, False


@pytest.fixture(autouse=True)
def published(hub):
    hub.files[FILE] = CONTENT


def test_first_use_announces_the_size_shows_progress_and_keeps_only_the_packed_file(hub, cache, tiny):
    publish_embedded(hub)
    path, said = get("local")
    assert said[0].startswith("First use: downloading HuggingFaceTB/SmolLM3-3B, 0.1 MB.")
    assert "Downloading 0.1 MB: 100%" in said
    assert said[-1] == "Packing the model: 100%"
    assert kept(cache) == [path.name]
    assert path.read_bytes() == tiny.read_bytes()


def test_interrupted_packing_leaves_no_model_and_downloads_nothing_twice(hub, cache, tiny):
    publish_embedded(hub)
    interrupt(hub, "local", at="Packing the model: 0%")
    assert not parse_source("local").path.exists()
    path, _ = get("local")
    assert len(hub.gets) == len(hub.files)
    assert path.read_bytes() == tiny.read_bytes()


def test_files_that_cannot_be_packed_give_one_line(hub):
    publish_embedded(hub)
    hub.files["HuggingFaceTB/SmolLM3-3B/config.json"] = b"{}"
    with pytest.raises(ModelError, match=r"^Could not pack the model in \S+: KeyError: 'num_hidden_layers'"):
        get("local")


def test_an_interrupted_download_goes_on_from_where_it_stopped(hub, cache):
    hub.cut_after, hub.stall = 1_500_000, True
    interrupt(hub)
    assert "small model.gguf" not in kept(cache)
    path, said = get()
    assert path.read_bytes() == CONTENT
    assert hub.gets[1][1] >= 1 << 20
    assert " of 3.0 MB" in said[0]
    assert kept(cache) == ["small model.gguf"]


def test_a_server_that_ignores_ranges_still_gives_the_right_file(hub):
    hub.cut_after, hub.stall, hub.ranges = 1_500_000, True, False
    interrupt(hub)
    assert get()[0].read_bytes() == CONTENT


def test_a_file_that_changed_on_the_hub_is_not_joined_to_the_old_part(hub):
    hub.cut_after, hub.stall = 1_500_000, True
    interrupt(hub)
    hub.files[FILE] = CONTENT[::-1]
    assert get()[0].read_bytes() == CONTENT[::-1]


def test_dropped_connections_are_ridden_out_while_bytes_keep_arriving(hub):
    hub.cut_after = 500_000
    assert get()[0].read_bytes() == CONTENT
    assert [start for _, start in hub.gets] == list(range(0, 3_000_001, 500_000))
    assert hub.tokens == {"Bearer hf_stand_in_token"}


def test_a_download_that_gets_nowhere_gives_up(hub):
    hub.cut_after = 0
    with pytest.raises(ModelError, match="goes on from where it stopped"):
        get()
    assert len(hub.gets) == 3


def test_a_damaged_download_is_thrown_away(hub, cache):
    hub.damage = True
    with pytest.raises(ModelError, match="arrived damaged"):
        get()
    assert kept(cache) == []


def test_two_runs_at_once_download_once(hub):
    said = []

    async def both():
        await asyncio.gather(*(install(parse_source(f"local:{FILE}"), said.append) for _ in range(2)))

    asyncio.run(both())
    assert hub.gets == [(FILE, 0)]
    assert "Waiting for another run, which is downloading a model." in said


def test_every_part_of_a_split_model_is_fetched(hub, cache):
    names = ["big-00001-of-00002.gguf", "big-00002-of-00002.gguf"]
    hub.files = {f"acme/big/{name}": name.encode() for name in names}
    get(f"local:acme/big/{names[0]}")
    assert [(cache / "acme/big" / name).read_text() for name in names] == names


def test_a_full_disk_is_found_before_the_download(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    with pytest.raises(ModelError, match=r"needs 3\.0 MB of disk, and 1\.0 MB is free"):
        get()
    assert hub.gets == []


def test_a_cache_that_cannot_be_written_names_the_cure(cache):
    cache.parent.write_text("a file in the way")
    with pytest.raises(ModelError, match="XDG_CACHE_HOME"):
        get()


def test_an_unknown_hub_file_is_a_settings_error():
    with pytest.raises(ModelError, match=r"has no acme/small/typo\.gguf to give \(HTTP 404\)") as caught:
        get("local:acme/small/typo.gguf")
    assert caught.value.kind == "settings"


def test_an_unreachable_hub_fails_at_once(hub):
    hub.close()
    with pytest.raises(ModelError, match="Check the network") as caught:
        get()
    assert caught.value.kind == "permanent"


def test_offline_mode_asks_the_hub_nothing(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE"):
        get()
    assert hub.tokens == set()


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ("", "Name the model"),
        ("missing.gguf", "No model file at"),
        ("models", "No model file at"),
        ("models/q4/typo.gguf", "No model file at"),
        ("acme/small", "No model file at"),
        ("acme/small/../../../up.gguf", "No model file at"),
        ("notes.gguf", "is not a GGUF file"),
        ("x" * 5000, "read the model file|No model file at"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_name_is_refused_with_its_cause(spec, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models/q4").mkdir(parents=True)
    (tmp_path / "notes.gguf").write_text("<html>")
    with pytest.raises(SettingsError, match=complaint):
        parse_source(f"local:{spec}")
