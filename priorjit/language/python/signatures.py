"""The arguments and the docstring that `help` and editors show for each name of the language."""

from __future__ import annotations

from inspect import Parameter, Signature

from priorjit.functions.catalogue import SPELLINGS
from priorjit.model.calls import REQUIRED
from priorjit.model.distributions import CALLABLE
from priorjit.model.law_functions import LAW_FUNCTIONS
from priorjit.model.vector_functions import VECTOR_FUNCTIONS

_ELEMENTWISE = {"where": "condition x y", "clip": "x low high", "atan2": "y x", "hypot": "x y"}
_OF_TABLES = {
    "corr_matrix": ("correlations", "The matrix with these below its diagonal, as LKJ gives them."),
    "interp": ("x xp fp", "As numpy.interp; or on a grid, with a list of coordinates and a list of axes."),
}
_NOT_DRAWS = {"Hyper": "A number or a list that the caller sets with `Prior.at`. Give it a name in the dict."}
_DETAILS = {
    "Empirical": "`low` and `high` end the support, `bins` gives a plain histogram, `burn` is the share "
    "of each chain to drop, and `periodic` names the angles. With a table or a file, `column`, `weights` "
    "and `log_weights` name its columns.",
    "Tabulated": "A file takes `column`; a function takes `low`, `high`, and `points` to mark narrow peaks.",
    **dict.fromkeys(["FromPdf", "FromCdf"], "In Python it is a lambda. `points` marks narrow peaks."),
}
_JOINT = ("Multivariate", "Dirichlet", "LKJ", "Ordered", "ZeroSum", "Hyper")  # which take no `size`


def _positional(names: str) -> Signature:
    kinds = {True: Parameter.VAR_POSITIONAL, False: Parameter.POSITIONAL_ONLY}
    return Signature([Parameter(name.lstrip("*"), kinds[name[0] == "*"]) for name in names.split()])


def _of_distribution(name: str) -> tuple[Signature, str]:
    known = CALLABLE[name]
    defaults = known.signature | ({} if name.startswith(_JOINT) else {"size": None})
    parameters = []
    for argument, default in defaults.items():
        is_named = argument in (*known.by_keyword, "size")
        kind = Parameter.KEYWORD_ONLY if is_named else Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(
            Parameter(argument, kind, default=Parameter.empty if default is REQUIRED else default)
        )
    in_scipy = known.scipy and f"In SciPy it is `{known.scipy}`."
    text = _NOT_DRAWS.get(name) or " ".join(
        filter(None, [f"A new draw from {name}.", known.summary, _DETAILS.get(name), in_scipy])
    )
    return Signature(sorted(parameters, key=lambda parameter: parameter.kind)), text


def described(name: str) -> tuple[Signature, str]:
    if name in CALLABLE:
        return _of_distribution(name)
    if name in LAW_FUNCTIONS:
        text = f"The {name} of a call of a distribution, at a number, a draw or an array."
        return _positional(f"dist {LAW_FUNCTIONS[name]}"), text
    if name in VECTOR_FUNCTIONS:
        return _positional(VECTOR_FUNCTIONS[name].arguments), VECTOR_FUNCTIONS[name].summary
    if name in _OF_TABLES:
        return _positional(_OF_TABLES[name][0]), _OF_TABLES[name][1]
    function = SPELLINGS[name].name
    return _positional(_ELEMENTWISE.get(function, "x")), f"`{function}` of numbers, draws or arrays of them."
