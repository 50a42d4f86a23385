"""Conditions in CEL, which cannot loop, reach outside or change anything."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from cel_expr_python import cel
from pydantic import AfterValidator

from ...common.errors import Undecidable
from .relations import FUNCTIONS, with_texts_by_meaning


def condition_over(*variables: str) -> AfterValidator:
    """Checks at load time that a condition compiles, and uses only these variables."""

    def check(source: str) -> str:
        try:
            _compile(source, tuple(sorted(variables)))
        except RuntimeError as error:
            problem = str(error).splitlines()[0].split("ERROR: <input>:")[-1]
            raise ValueError(f"bad CEL at {problem}; the variables are {', '.join(variables)}") from None
        return source

    return AfterValidator(check)


def holds(source: str, context: Mapping[str, Any]) -> bool:
    answer = _compile(source, tuple(sorted(context))).eval(data=dict(context))
    if answer.type() != cel.Type.BOOL:
        raise Undecidable(f"`{source}` gave {answer.plain_value()!r}, not true or false")
    return bool(answer.value())


@cache
def _compile(source: str, variables: tuple[str, ...]) -> cel.Expression:
    environment = cel.NewEnv(variables=dict.fromkeys(variables, cel.Type.DYN), functions=FUNCTIONS)
    # It is compiled as it was written first, so that an error points into the user's own text.
    environment.compile(source)
    return environment.compile(with_texts_by_meaning(source))
