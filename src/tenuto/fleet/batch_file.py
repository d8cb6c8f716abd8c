"""Jobs from a JSON Lines file. All of it is checked before anything is submitted."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tenuto.fleet.job import Job, digest
from tenuto.util.errors import SettingsError
from tenuto.util.text import MB, decode, one_line

LARGEST = 256 * MB
_SHAPE = 'Each line is an object, such as {"id": "a", "prompt": "Fix the tests"}.'


def read_jobs(path: str, defaults: Mapping[str, Any]) -> list[Job]:
    """`-` is standard input. `defaults` holds the flags, for the fields that a line leaves out."""
    label = "standard input" if path == "-" else path
    jobs: list[Job] = []
    lines: dict[str, int] = {}
    repeats: Counter[str] = Counter()
    for number, line in enumerate(_text(path, label).split("\n"), 1):
        # Files that were joined have a byte order mark at the start of each.
        if not (line := line.strip().lstrip("\ufeff").rstrip("\x1a")):
            continue
        try:
            fields = _fields(line)
            job = job_of(fields, defaults)
            if "id" not in fields:
                work = digest(job)[:16]
                repeats[work] += 1
                job = replace(job, id=work if repeats[work] == 1 else f"{work}-{repeats[work]}")
            if lines.setdefault(job.id, number) != number:
                raise SettingsError(f"The id '{job.id}' is also on line {lines[job.id]}.")
        except SettingsError as error:
            raise SettingsError(f"{label}, line {number}: {error} Nothing was submitted.") from None
        jobs.append(job)
    if not jobs:
        raise SettingsError(f"There are no jobs in {label}. {_SHAPE}")
    return jobs


def job_of(fields: Mapping[str, Any], defaults: Mapping[str, Any]) -> Job:
    settings = {**defaults, **fields}
    job = Job(**{key: settings.pop(key) for key in ("prompt", "id", "workspace") if key in settings})
    job = replace(job, settings=settings)
    for key in {"deny", "protect"} & fields.keys() & defaults.keys():
        job = replace(job, settings={**job.settings, key: (*defaults[key], *job.settings[key])})
    return job


def _text(path: str, label: str) -> str:
    try:
        with open(0, "rb", closefd=False) if path == "-" else open(path, "rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise SettingsError(f"Can't read {label}: {error.strerror}.") from None
    if len(data) > LARGEST:
        raise SettingsError(f"{label} is larger than {LARGEST // MB} MB. Submit it in parts.")
    return decode(data)


def _fields(line: str) -> dict[str, Any]:
    try:
        value = json.loads(line, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        raise SettingsError(
            f"Not JSON: {error.msg.removesuffix(' at')} at column {error.colno}. {_SHAPE}"
        ) from None
    except SettingsError:
        raise
    except (RecursionError, ValueError):
        raise SettingsError("It is nested too deeply, or a number is too long.") from None
    if not isinstance(value, str | dict):
        raise SettingsError(_SHAPE)
    # Tables that were exported have null for an empty cell, and numbers for ids.
    fields = (
        {"prompt": value} if isinstance(value, str) else {k: v for k, v in value.items() if v is not None}
    )
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    if "prompt" not in fields:
        raise SettingsError(f"It has no prompt. {_SHAPE}")
    return fields


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {}
    for written, value in pairs:
        if (key := written.strip().lower().replace("-", "_")) in fields:
            raise SettingsError(f"It has '{one_line(key, 60)}' twice.")
        fields[key] = value
    return fields
