"""Twenty small tasks. Each is judged by the folder that it leaves, never by what the model says."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Wanted = str | Callable[[Path], bool] | None
"""A file's text (space at either end aside), a test of its path, or `None` if it must be gone."""


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    prompt: str
    files: Mapping[str, str]
    wanted: Mapping[str, Wanted]
    """The files that must change. The others must stay as they were."""
    solution: str
    """A shell command that does the task. It proves the check, and no model sees it."""

    def lay_out(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def passed(self, folder: Path) -> bool:
        return all(_holds(folder / name, wanted) for name, wanted in {**self.files, **self.wanted}.items())


def _holds(path: Path, wanted: Wanted) -> bool:
    if wanted is None:
        return not os.path.lexists(path)
    try:
        return wanted(path) if callable(wanted) else path.read_text().strip() == wanted.strip()
    except (OSError, ValueError):
        return False


def _first_word(word: str) -> Wanted:
    return lambda path: path.read_text().split()[:1] == [word]


TASKS = [
    Task(
        "create", "Create hello.txt with the text: hello", {}, {"hello.txt": "hello"}, "echo hello >hello.txt"
    ),
    Task(
        "replace",
        "In app.ini, change the port from 80 to 8080.",
        {"app.ini": "host=web\nport=80\n"},
        {"app.ini": "host=web\nport=8080"},
        "printf 'host=web\\nport=8080\\n' >app.ini",
    ),
    Task(
        "rename",
        "Rename a.txt to b.txt.",
        {"a.txt": "one\n"},
        {"a.txt": None, "b.txt": "one"},
        "mv a.txt b.txt",
    ),
    Task(
        "copy",
        "Copy notes.txt to notes.bak.",
        {"notes.txt": "buy milk\n"},
        {"notes.bak": "buy milk"},
        "cp notes.txt notes.bak",
    ),
    Task(
        "delete",
        "Delete all the .tmp files.",
        {"a.tmp": "a", "b.tmp": "b", "keep.txt": "keep"},
        {"a.tmp": None, "b.tmp": None},
        "rm *.tmp",
    ),
    Task(
        "append",
        "Add the line eggs at the end of list.txt.",
        {"list.txt": "milk\nbread\n"},
        {"list.txt": "milk\nbread\neggs"},
        "echo eggs >>list.txt",
    ),
    Task("folder", "Make the folder build/logs.", {}, {"build/logs": Path.is_dir}, "mkdir -p build/logs"),
    Task(
        "executable",
        "Make run.sh executable.",
        {"run.sh": "echo hi\n"},
        {"run.sh": lambda path: os.access(path, os.X_OK) and path.read_text() == "echo hi\n"},
        "chmod +x run.sh",
    ),
    Task(
        "count",
        "Write the number of lines of names.txt to count.txt.",
        {"names.txt": "Ann\nBo\nCy\nDi\nEd\n"},
        {"count.txt": _first_word("5")},
        "wc -l names.txt >count.txt",
    ),
    Task(
        "sort",
        "Write the lines of fruit.txt, sorted, to sorted.txt.",
        {"fruit.txt": "pear\napple\nfig\n"},
        {"sorted.txt": "apple\nfig\npear"},
        "sort fruit.txt >sorted.txt",
    ),
    Task(
        "sum",
        "Write the sum of the numbers in n.txt to sum.txt.",
        {"n.txt": "12\n30\n5\n"},
        {"sum.txt": "47"},
        "awk '{s += $1} END {print s}' n.txt >sum.txt",
    ),
    Task(
        "filter",
        "Write the ERROR lines of app.log to errors.txt.",
        {"app.log": "INFO up\nERROR disk\nINFO ok\nERROR net\n"},
        {"errors.txt": "ERROR disk\nERROR net"},
        "grep ERROR app.log >errors.txt",
    ),
    Task(
        "join",
        "Join a.txt and b.txt, in that order, into all.txt.",
        {"a.txt": "red\n", "b.txt": "blue\n"},
        {"all.txt": lambda path: path.read_text().split() == ["red", "blue"]},
        "cat a.txt b.txt >all.txt",
    ),
    Task(
        "json",
        "Set debug to true in config.json.",
        {"config.json": '{"name": "app", "debug": false}\n'},
        {"config.json": lambda path: json.loads(path.read_text()) == {"name": "app", "debug": True}},
        """echo '{"debug": true, "name": "app"}' >config.json""",
    ),
    Task(
        "typo",
        "Fix the misspelt word in note.txt.",
        {"note.txt": "I will recieve it today.\n"},
        {"note.txt": "I will receive it today."},
        "echo 'I will receive it today.' >note.txt",
    ),
    Task(
        "bug",
        "The function add in calc.py is wrong. Fix it.",
        {"calc.py": "def add(a, b):\n    return a - b\n"},
        # Read, not run: a model's code only ever runs in the sandbox.
        {"calc.py": lambda path: "".join(path.read_text().split()) == "defadd(a,b):returna+b"},
        "printf 'def add(a, b):\\n  return a + b\\n' >calc.py",
    ),
    Task(
        "output",
        "Run sh gen.sh and save its output to out.txt.",
        {"gen.sh": "echo $((617 * 2))\n"},
        {"out.txt": "1234"},
        "sh gen.sh >out.txt",
    ),
    Task(
        "search",
        "Delete the one file that contains the word obsolete.",
        {"a.txt": "fresh\n", "b.txt": "obsolete\n", "c.txt": "new\n"},
        {"b.txt": None},
        "rm $(grep -l obsolete *)",
    ),
    Task(
        "move",
        "Move the .log files into a new folder named old.",
        {"a.log": "a\n", "b.log": "b\n", "c.txt": "c\n"},
        {"a.log": None, "b.log": None, "old/a.log": "a", "old/b.log": "b"},
        "mkdir old && mv *.log old",
    ),
    Task(
        "follow",
        "start.txt names a file that holds a code. Write the code to code.txt.",
        {"start.txt": "See box.txt\n", "box.txt": "7391\n"},
        {"code.txt": "7391"},
        "cp box.txt code.txt",
    ),
]
