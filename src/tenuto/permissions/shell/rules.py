"""Matching a shell line against allow and deny rules.

An allow rule matches a command as it is written. A deny rule also matches what a command would run: through
a wrapper such as `env`, `xargs` or `sh -c`, under a full path, or with options before its subcommand.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from tenuto.permissions.rules import Rule, exact_rule, wildcard_match
from tenuto.permissions.shell.syntax import Command, Word, parse
from tenuto.util.text import one_line

Words = tuple[Word, ...]
_ANYTHING = Word("", "unknown")
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"}
_TAKE_SCRIPTS = {"eval", "trap", "watch", "su", "runuser", "script", "parallel", "alias", "flock", "env"}
_WRAPPERS = {
    **dict.fromkeys(("env", "sudo", "doas", "xargs", "nohup", "nice", "ionice", "time", "timeout"), 0),
    **dict.fromkeys(("command", "builtin", "exec", "coproc", "setsid", "stdbuf", "busybox", "watch"), 0),
    **dict.fromkeys(("strace", "ltrace", "taskset", "chrt", "unshare", "parallel", "npx", "uvx"), 0),
    **dict.fromkeys(("flock", "chroot", "uv", "poetry", "pipenv", "pdm", "pipx", "bundle"), 1),
}
"""Programs that run a command, and how many plain words come before it."""
_DEEPEST = 8
_MOST_COMMANDS = 2000
_NOT_A_PROGRAM = re.compile(r"[-+].*|[\d.]+[smhd]?|\w+=.*|\{\}", re.DOTALL)


def not_allowed(line: str, rules: Sequence[Rule]) -> str:
    """Why the rules don't allow every command of the line. Empty if they do."""
    script = parse(line)
    if not script.parsed or not script.commands:
        return "the command can't be parsed"
    if not script.plain:
        return "the command has a redirection, a substitution, a variable or another construct"
    for command in script.commands:
        if not any(_allows(rule, command) for rule in rules):
            return f"no rule allows `{one_line(command.source, 80)}`"
    return ""


def denial(line: str, rules: Sequence[Rule]) -> tuple[Rule | None, str]:
    """The rule that denies the line. Else, if one might, the reason why that can't be told."""
    uncertainty = ""
    if (exact := exact_rule("shell", line)) in rules:
        return exact, ""
    patterns = [(rule, _pattern(rule)) for rule in rules]
    for count, words in enumerate(_commands_in(line, 0) if rules else ()):
        if count > _MOST_COMMANDS:
            return None, "the command is too long"
        if words is None:
            uncertainty = "part of the command can't be parsed"
            continue
        for rule, pattern in patterns:
            if _denies(pattern, words, guess=False):
                return rule, ""
            if _denies(pattern, words, guess=True):
                uncertainty = uncertainty or "part of the command is only known when it runs"
    return None, uncertainty


def _pattern(rule: Rule) -> list[str]:
    lexer = shlex.shlex((rule.pattern or "").replace(r"\*", "\0"), posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return [word.replace("\0", r"\*") for word in lexer]
    except ValueError:
        return [rule.pattern or ""]


def _allows(rule: Rule, command: Command) -> bool:
    if not rule.has_wildcard:
        # An exact rule for a whole chain says nothing of its parts.
        named = parse((rule.pattern or "").replace(r"\*", "*"))
        return named.plain and [other.words for other in named.commands] == [command.words]
    return len(command.words) in _match_ends(_pattern(rule), command.words, {0}, guess=False)


def _match_ends(pattern: list[str], words: Words, starts: set[int], *, guess: bool) -> set[int]:
    """The places in `words` at which the pattern can end."""
    for piece in pattern:
        if piece == "*":
            starts = set(range(min(starts), len(words) + 1)) if starts else starts
        elif guess and any(word.kind == "unknown" for at in starts for word in words[at : at + 1]):
            return {len(words)}
        else:
            starts = {at + 1 for at in starts if at < len(words) and _fits(piece, words[at], guess)}
    return starts


def _fits(piece: str, word: Word, guess: bool) -> bool:
    could_expand = guess and word.kind == "glob" and fnmatchcase(piece, word.text)
    return could_expand or (word.kind != "unknown" and wildcard_match(piece, word.text))


def _denies(pattern: list[str], words: Words, *, guess: bool) -> bool:
    """Further arguments never get a command past a deny rule."""
    if not pattern or not words or pattern[0] == "*":
        return bool(words and _match_ends(pattern, words, {0}, guess=guess))
    program = Word(_program(words[0]), words[0].kind)
    if program.kind == "unknown":
        return guess
    if not _fits(pattern[0].rpartition("/")[2], program, guess):
        return False
    starts = {1}
    for at, word in enumerate(words):
        if at in starts and word.text.startswith("-"):
            starts |= {at + 1} if "=" in word.text else {at + 1, at + 2}
    return bool(_match_ends(pattern[1:], words, starts, guess=guess))


def _program(word: Word) -> str:
    return word.text.rpartition("/")[2]


def _commands_in(line: str, depth: int) -> Iterator[Words | None]:
    """Each command that the line may run. `None` stands for text that can't be read."""
    script = parse(line)
    if not script.parsed:
        yield None
    for command in script.commands:
        yield from _unwrapped(command.words, depth)


def _unwrapped(words: Words, depth: int) -> Iterator[Words | None]:
    if not words:
        return
    yield words
    name, rest = _program(words[0]), words[1:]
    if depth > _DEEPEST:
        yield None
        return
    for script in _scripts(name, rest):
        if script.kind == "unknown":
            yield (_ANYTHING,)
        else:
            yield from _commands_in(script.text, depth + 1)
    if name == "command" and rest[:1] in ((Word("-v"),), (Word("-V"),)):
        return
    for inner in _wrapped(name, rest):
        yield from _unwrapped(inner, depth + 1)


def _scripts(name: str, rest: Words) -> list[Word]:
    """The arguments that are shell text themselves."""
    operands = [word for word in rest if not word.text.startswith(("-", "+"))]
    if name in _SHELLS or name in ("source", "."):
        flags = [word.text for word in rest if re.fullmatch(r"-[a-zA-Z]+", word.text)]
        if any("c" in flag for flag in flags):
            given = next(at for at, word in enumerate(rest) if word.text in flags and "c" in word.text)
            after = [word for word in rest[given:] if word in operands]
            return after[: 1 + any("o" in flag for flag in flags)] or [_ANYTHING]
        piped = not operands or any("s" in flag for flag in flags) or operands[0].text.startswith("/dev/")
        return [_ANYTHING] if piped or operands[0].kind == "unknown" else []
    if name in ("eval", "watch") and any(word.kind == "unknown" for word in rest):
        return [_ANYTHING]
    if name == "eval":
        return [Word(" ".join(word.text for word in rest))]
    if name in _TAKE_SCRIPTS:
        bare = (re.sub(r"^(?:--[\w-]+=|-S|\w+=)", "", word.text) for word in rest if word.kind != "unknown")
        return [Word(text) for text in bare if name in ("alias", "trap", "su") or re.search(r"[\s;|&]", text)]
    return []


def _wrapped(name: str, rest: Words) -> Iterator[Words]:
    """We don't know which options take a value, so each word that could be the program is tried."""
    if name == "find":
        rest = tuple(_ANYTHING if word.text == "{}" else word for word in rest)
        starts = (at for at, word in enumerate(rest) if word.text in ("-exec", "-execdir", "-ok", "-okdir"))
        yield from (rest[at + 1 :] for at in starts)
    if name not in _WRAPPERS:
        return
    if name in ("xargs", "parallel"):
        rest = tuple(Word(w.text, "unknown") if w.text == "{}" else w for w in rest)
    plain_words = _WRAPPERS[name]
    for at, word in enumerate(rest):
        if _NOT_A_PROGRAM.fullmatch(word.text):
            continue
        yield (*rest[at:], _ANYTHING) if name in ("xargs", "parallel") else rest[at:]
        if not (at and rest[at - 1].text.startswith("-")):
            if not plain_words:
                return
            plain_words -= 1
