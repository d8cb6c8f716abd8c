"""A check for each task that the model may see. Like a real test, each asks less than the hidden one."""


def _says(test: str, complaint: str) -> str:
    return f"{test} || {{ echo '{complaint}'; exit 1; }}"


CHECKS = {
    "create": _says("grep -qs hello hello.txt", "hello.txt is missing or lacks the text"),
    "replace": _says("grep -q '=8080$' app.ini", "app.ini does not have the port 8080"),
    "rename": _says("test -s b.txt -a ! -e a.txt", "b.txt must exist, and a.txt must not"),
    "copy": _says("cmp -s notes.txt notes.bak", "notes.bak is missing or differs from notes.txt"),
    "delete": _says("! ls | grep -q '[.]tmp$'", "some .tmp files are still there"),
    "append": _says("test $(grep -c . list.txt) = 3", "list.txt must have its two lines and the new one"),
    "folder": _says("test -d build/logs", "build/logs is not a folder"),
    "executable": _says("test -x run.sh", "run.sh is not executable"),
    "count": _says("grep -qs '^ *[1-9]' count.txt", "count.txt does not start with a count"),
    "sort": _says("grep -qs pear sorted.txt && sort -c sorted.txt", "sorted.txt lacks the sorted fruit"),
    "sum": _says("grep -qsx '[0-9][0-9]' sum.txt", "sum.txt does not hold the sum of n.txt"),
    "filter": _says(
        "grep -qs disk errors.txt && ! grep -q INFO errors.txt", "errors.txt has the wrong lines"
    ),
    "join": _says("grep -qs red all.txt && grep -q blue all.txt", "all.txt lacks the text of a file"),
    "json": _says("grep -q '\"debug\": *true' config.json", "debug is not true in config.json"),
    "typo": _says("! grep -q recieve note.txt", "note.txt still has a misspelt word"),
    "bug": "python3 -Bc 'from calc import add; assert add(2, 3) == 5, add(2, 3)'",
    "output": _says("grep -qsx '[0-9][0-9]*' out.txt", "out.txt does not hold the output of gen.sh"),
    "search": _says("! grep -rq obsolete .", "a file still contains the word"),
    "move": _says("test -s old/a.log -a ! -e a.log", "a.log has not moved to old"),
    "follow": _says("grep -qs '[0-9]' code.txt", "code.txt does not hold the code"),
}
