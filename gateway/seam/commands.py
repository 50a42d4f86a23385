"""Guesses whether a call of a shell tool only reads, as most of a coding agent's calls do."""

import re
import shlex

from ...common.values import Row

COMMAND_ARGUMENTS = ("command", "cmd")
LOOKING = re.compile(
    r"(?:cat|cd|cut|diff|echo|file|find|grep|head|ls|nl|pwd|rg|sed -n|sort|stat|tail|tree|uniq|wc|which"
    r"|git (?:blame|diff|grep|log|ls-files|show|status)"
    r"|(?:python3? -m )?(?:mypy|pytest|ruff check|unittest)|(?:cargo|go|make|npm|pnpm|yarn) test)(?: |$)"
)
DISCARDED_OUTPUT = re.compile(r"\d?>\s*/dev/null\b|2>&1")
DOES_MORE = re.compile(r">|`|[$<]\(| -(?:exec|ok|delete|fprint)")
SEPARATORS = ";&|\n"


def is_read_only_command(args: Row) -> bool:
    """Whether the arguments hold a command line, each of whose programs reads files or runs tests."""
    line = next((value for name in COMMAND_ARGUMENTS if isinstance(value := args.get(name), str)), "")
    line = DISCARDED_OUTPUT.sub("", line)
    if not line.strip() or DOES_MORE.search(line):
        return False
    try:
        return all(LOOKING.match(" ".join(words)) for words in _commands_in(line) if words)
    except ValueError:
        return False


def _commands_in(line: str) -> list[list[str]]:
    words = shlex.shlex(line, posix=True, punctuation_chars=SEPARATORS)
    words.whitespace, words.whitespace_split, words.commenters = " \t", True, ""
    commands: list[list[str]] = [[]]
    for word in words:
        if word and not word.strip(SEPARATORS):
            commands.append([])
        else:
            commands[-1].append(word)
    return commands
