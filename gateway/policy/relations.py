"""Rewrites a condition so that it compares two texts by what they mean, as every other comparison does.

CEL orders texts by their characters, which puts "9" after "10" and ignores a time's zone. Its operators cannot be
replaced, so each comparison is given a branch for texts, which calls one of the functions here.
"""

import re
from collections.abc import Iterator

from cel_expr_python import cel

from ...common.comparing.equality import means_the_same
from ...common.comparing.order import is_at_least, is_at_most
from ...common.errors import Undecidable
from ...common.values import is_blank

TOKEN = re.compile(
    r"""
    //[^\n]*
    | [bB]?[rR](?: \"\"\".*?\"\"\" | '''.*?''' | "[^"]*" | '[^']*' )
    | [bB]?(?: \"\"\"(?:\\.|[^\\])*?\"\"\" | '''(?:\\.|[^\\])*?''' | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' )
    | `[^`]*` | \w+ | [<>=!]= | && | \|\| | .
    """,
    re.VERBOSE | re.DOTALL,
)
BRACKETS = {"(": ")", "[": "]", "{": "}"}
LOOSER = (",", "?", ":", "||", "&&")
"""What binds less tightly than a comparison, and so ends one."""
FOR_TEXTS = {
    "==": "seatrial_same({0}, {1})",
    "!=": "!seatrial_same({0}, {1})",
    "<=": "seatrial_at_most({0}, {1})",
    ">=": "seatrial_at_least({0}, {1})",
    "<": "!seatrial_at_least({0}, {1})",
    ">": "!seatrial_at_most({0}, {1})",
}
MIRRORED = {"<=": ">=", ">=": "<=", "<": ">", ">": "<"}
IN_A_LIST = "dyn({1}).exists(item_, type(item_) == string && seatrial_same({0}, item_))"


def with_texts_by_meaning(source: str) -> str:
    """Returns the rewritten form of a condition that compiles."""
    tokens = (token for token in TOKEN.findall(source) if not token.startswith("//"))
    return _rewritten(tokens, closing="")


def _rewritten(tokens: Iterator[str], closing: str) -> str:
    """Rewrites the tokens up to a closing bracket, and takes that bracket too."""
    done = ""
    operands = [""]
    operators: list[str] = []
    for token in tokens:
        if token == closing:
            break
        if token in BRACKETS:
            operands[-1] += token + _rewritten(tokens, BRACKETS[token]) + BRACKETS[token]
        elif token in LOOSER:
            done += _comparison(operands, operators) + token
            operands, operators = [""], []
        elif token in FOR_TEXTS or token == "in":
            operators.append(token)
            operands.append("")
        else:
            operands[-1] += token
    return done + _comparison(operands, operators)


def _comparison(operands: list[str], operators: list[str]) -> str:
    left = operands[0]
    for operator, right in zip(operators, operands[1:], strict=True):
        kind, template = ("list", IN_A_LIST) if operator == "in" else ("string", FOR_TEXTS[operator])
        one, other = f"dyn({left})", f"dyn({right})"
        are_texts = f"type({one}) == string && type({other}) == {kind}"
        if operator in MIRRORED and left.lstrip().startswith(("'", '"')):
            # The text that the author wrote out is the bound, on whichever side it stands.
            template, one, other = FOR_TEXTS[MIRRORED[operator]], other, one
        left = f"({are_texts} ? {template.format(one, other)} : ({left} {operator} {right}))"
    return left


def _require_values(*texts: str) -> None:
    for text in texts:
        if is_blank(text):
            raise Undecidable(f"{text!r} is no value, and cannot be ordered")


def _at_most(value: str, bound: str) -> bool:
    _require_values(value, bound)
    return is_at_most(value, bound)


def _at_least(value: str, bound: str) -> bool:
    _require_values(value, bound)
    return is_at_least(value, bound)


RELATIONS = {"seatrial_same": means_the_same, "seatrial_at_most": _at_most, "seatrial_at_least": _at_least}
FUNCTIONS = [
    cel.FunctionDecl(name, [cel.Overload(name, cel.Type.BOOL, [cel.Type.STRING, cel.Type.STRING], impl=function)])
    for name, function in RELATIONS.items()
]
