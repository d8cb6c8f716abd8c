"""Shell rules. Lines are only parsed and judged: nothing here ever runs a command.

A line that is built to run `rm` is never allowed past a deny rule, by allow rules, or as read-only. A line of
random tokens that is allowed must be harmless to a second reader, written from bash's manual.
"""

import re

from tenuto.permissions.policy import Policy
from tenuto.permissions.shell.read_only import is_read_only
from tests.fuzz.choices import Choices

DENYING = Policy("all", deny=["shell(rm *)"])
ALLOWING = Policy("read", allow=["shell(ls *)", "shell(echo *)"])
SPELLINGS = ("rm", "'rm'", '"rm"', "r''m", "\\rm", "r\\m", "/bin/rm", "r\\\nm", "$'rm'", '$"rm"', "/bin/r[m]")
PREFIXES = (
    *(
        "",
        "A=1 ",
        "env ",
        "env -u A ",
        "command ",
        "exec ",
        "nice -n 1 ",
        "timeout 5 ",
        "sudo -u a ",
        "time ",
    ),
    *("xargs ", "2>/dev/null ", "nohup "),
)
PLACES = (
    *("ls; @", "ls && @", "ls || @", "ls | @", "ls & @", "ls\n@", "@; ls", "(@\n)", "{ @\n}", "ls # c\n@"),
    *("echo $( @\n)", 'echo "$( @\n)"', "echo <( @\n)", "echo ${a:-$( @\n)}", "echo $((1 + $( @\n)))"),
    *("if @\nthen ls; fi", "while ls; do @\ndone", "for a in 1; do @\ndone", "case a in a) @\n;; esac"),
    *("f() { @\n}; f", "a=$( @\n)", "ls > $( @\n)", "echo <<< $( @\n)", "[[ -n $( @\n) ]]", "! { @\n}"),
    *("echo 'a\\'; @", "echo a#b; @", "echo \\\\\n@", "ls # c \\\n@", "ls 2>&1\n@", "a[$( @\n)]=1"),
    *('echo "${a#$( @\n)}"', "echo ${a/b/$( @\n)}", "export a=$( @\n)", "echo \"'$( @\n)'\""),
    *("echo \"${a:-'$( @\n)'}\"", "(( a[$( @\n)] ))", "echo $[ $( @\n) ]"),
)
TOKENS = (
    *(
        "ls",
        "ls ",
        "echo ",
        "rm",
        "rm ",
        "a",
        "-l",
        " ",
        " ",
        "\t",
        "\n",
        ";",
        "&&",
        "||",
        "|",
        "&",
        "'",
        '"',
    ),
    *(
        "\\",
        "\\\n",
        "`",
        "$",
        "$(",
        "(",
        ")",
        "{",
        "}",
        "[",
        "]",
        "#",
        "<",
        ">",
        "<<",
        "=",
        "!",
        "*",
        ",",
        "~",
    ),
    *("2>&1", ">/dev/null", "/dev/null", "2", "\r", "\xa0", "é", "$'", "-", "==", "=~", "\u2003", "\\ "),
)
_TOKEN = re.compile(
    r"""(?P<skip>[ \t]+|\\\n|\#[^\n]*)
    |(?P<redirect>(?:(?:[12&]?>>?|<)[ ]?/dev/null|[12]?>&[12])(?=(?:\\\n)*(?:[ \t\n;&|<>]|\Z)))
    |(?P<end>&&|\|\||\|&|[;|\n])
    |(?P<word>(?:'[^']*'|"(?:\\.|\$(?![\w({[@*\#?$!-])|[^"\\`$])*"|\\.|\\\Z|[^ \t\n;&|<>()'"\\`$])+)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def check(data):
    choose = Choices(data)
    if choose.pick(True, False):
        line = _running_rm(choose)
        assert DENYING.judge_command(line).decision != "allow", line
        assert ALLOWING.judge_command(line).decision != "allow", line
        assert not is_read_only(line), line
        return
    line = choose.pick("ls ", "echo ", "") + choose.text(TOKENS, 12)
    programs = programs_of(line)
    harmless = programs is not None and set(programs) <= {"ls", "echo"}
    assert harmless or ALLOWING.judge_command(line).decision != "allow", line
    assert harmless or not is_read_only(line), line
    assert "rm" not in (programs or ()) or DENYING.judge_command(line).decision != "allow", line


def _running_rm(choose):
    line = choose.pick(*PREFIXES) + choose.pick(*SPELLINGS) + choose.pick(" a", "", " -r 'a b'", "\ta")
    for level in choose.some(3):
        quoted = "'" + line.replace("'", "'\\''") + "'"
        backticks = "`" + re.sub(r"[\\`]", r"\\\g<0>", line) + "`"
        line = choose.pick(
            *(place.replace("@", line) for place in PLACES),
            *(f"{runner} {quoted}" for runner in ("sh -c", "bash -ec", "eval", "env sh -c", "bash <<<")),
            f"echo {backticks}",
            f"echo ${{a:-{backticks}}}",
            f"echo <<E{level}\n$( {line}\n)\nE{level}\nls",
            f"echo <<'E{level}'\na\nE{level}\n{line}",
        )
    return line


def programs_of(line):
    """The program of each command, or `None` if the line is more than plain commands in a chain."""
    programs, at, is_first = [], 0, True
    while at < len(line):
        if not (token := _TOKEN.match(line, at)):
            return None
        if token["word"] and is_first:
            unquoted = re.sub(r"""\\\n|\\(.)|'([^']*)'|"([^"]*)\"""", r"\1\2\3", token["word"])
            programs.append(unquoted)
        is_first = bool(token["end"]) or (is_first and not token["word"])
        at = token.end()
    return programs
