"""Random valid declarations from the whole language, each as text and as Python.

A case's number fixes its structure, and so its kernels. Its numbers and its unit vary apart from that.
"""

import random
import re
from dataclasses import dataclass

import numba
import numpy as np

import priorjit as pj
from priorjit.model.expressions import PYTHON_NAMES

# Each {kind} stands for one of its forms. Two with the same digit, as in {at1}, get the same one.
# {real} is any earlier value in its own units, {n} and {p} are numbers, and {datum} is data that may be 0.
VALUES = {
    # Between about -30 and 30.
    "tame": """
        tanh({real}) | atan({real}) | erf({real}) | erfc({real}) | max(min({real}, 3), -3) | sign({real})
        {real1} / hypot(1, {real1}) | asinh({real}) / 9 | atan2({real}, {positive}) | arctan({real})
        arctan2({positive}, {real}) | sin({tame}) | cos({tame}) | tan({fraction}) | sinh({fraction})
        asin({fraction}) | acos({fraction}) | atanh({fraction}) | arcsin(-{fraction}) | arccos(-{fraction})
        arctanh(-{fraction}) | arcsinh({tame}) | log({positive}) | log2({positive}) | log10({positive})
        expm1({fraction}) | lgamma(1 + 3 * {fraction}) | floor({tame}) | ceil({tame}) | {tame} % {p}
        {tame} // 2 | {tame} + {n} | {tame} - {fraction} | -{tame} | {tame} * {fraction} | {datum} * {tame}
        {tame} / (1 + {positive}) | where({condition}, {tame}, {tame}) | {condition} * {n} | {rooted}
        mean([{tame}, {tame}]) | sum([{fraction}, {fraction}, {n}]) | prod([{fraction}, {tame}])
        min({tame}, {tame}) | max([{tame}, {n}]) | where({real1} > 0, log1p(sqrt({real1})) / 9, {n})
        where({real1} < 2, exp({real1}), {n}) | 1 / (1 + exp(-{real} / 0.01)) | len(t) * {fraction}
        clip({real}, -2, {positive}) | logit({fraction}) | ndtri({fraction}) | ndtr({real}) | expit({real})
        interp({real}, grid, t) | interp({real}, grid, t * {fraction}) | interp({real}, grid * {positive}, t)
        interp([{real}, {tame}], [grid, grid], square) | bend({real}, {positive}) | jitted({real}, {positive})
        cdf(Gamma({positive}, scale=2), {positive}) | pdf(N({tame}, 1 + {fraction}), {real})
        logpdf(StudentT({positive}), {tame}) / 9 | quantile(Beta(2, {positive}), {fraction})
        quantile(Logistic(0, {fraction}), ndtr({tame} / 4)) | logsumexp({vector}) | mean({vector})
        softmax({vector})[2] | cumsum({vector})[5] / 6 | max(diff({vector})) / 2 | {vector} @ wide / 16
        outer({vector}, t)[1, 2] / 2 | cumprod(tanh({vector}))[3] | sum({vector}[1::3]) / 3
    """,
    # Eight tame values, which are enough to stay whole.
    "vector": """
        wide * tanh({real}) | linspace({tame}, {n}, 8) | {tame} * ones(8) + zeros(8) | {vector}[picks]
        sin({real} / hypot(1, {real}) + wide)[::-1] | matrix @ {vector} | interp(wide * {real}, grid, t)
        cholesky(eye(8) * {positive} + matrix @ matrix) @ wide / 3 | cdf(N(wide, {positive}), {real})
    """,
    # Often exactly 0, where a root or a power has no slope of its own.
    "rooted": """
        sqrt({datum} * {positive}) | sqrt(max({tame}, 0)) | ({datum} * {fraction})^{p} | {datum}^{fraction}
        hypot({datum1} * {tame}, {datum1} * {tame}) | abs({datum} * {tame}) | acosh(1 + {datum} * {positive})
        arccosh(1 + {datum} * {fraction}) | acos(1 - {datum} * {fraction} / 2)
    """,
    # Between about 0.1 and 30.
    "positive": """
        exp(tanh({real})) | {p} + abs({tame}) | {p} + {rooted} | cosh({fraction}) | sqrt({positive})
        {p}^sin({tame}) | pow({positive}, {fraction}) | hypot({p}, {tame}) | 1 / {positive} | {p} * {fraction}
        {p} + {fraction}^2 | {p} + log1p(abs({real})) / 3 | {p} + softplus({tame}) | knob | knob * {fraction}
    """,
    "fraction": "0.5 + 0.4 * tanh({real}) | 0.5 + 0.4 * cos({tame}) | 1 / (1 + {positive}) | 1 - {fraction}",
    "condition": """
        {real} > {n} | {real} <= {tame} | {real} < {n} and {real} >= {n} | {real} > {n} or {condition}
        not {condition} | floor({tame}) == 0 | sign({real}) != 1
    """,
}
# A draw is in a frame: {at} is a place near its origin, and {size} is a positive multiple of its unit.
LAWS = {
    "line": """
        N({at}, {size}) | Normal(mu={at}, sigma={size}) | SplitNormal({at}, {size}, {size})
        SkewNormal({at}, {size}, {tame}) | Cauchy({at}, {size}) | Laplace({at}, {size})
        Logistic({at}, {size})
        Gumbel({at}, {size} * 9) | StudentT(0.5 + {positive}, {at}, {size})
        FromPdf(v -> 1 / (1 + ((v - {at1}) / {size})^4), points=[{at1}])
        Mixture([{line}, {line}], weights=[{fraction}, {positive}])
    """,
    "bounded": """
        U({at1}, {at1} + {size}) | Uniform({origin} - {size}, {origin} + {size})
        Triangular({at1} - {size}, {at1}, {at1} + {size}) | Triangular({at1}, {at1}, {at1} + {size})
        TruncatedNormal({at}, {size}, {at1}, {at1} + {size}) | TruncatedNormal({at}, {size}, low={at})
        Truncated({line}, {at1}, {at1} + {size}) | Truncated({line}, high={at})
        Mixture([{bounded}, {line}])
        Mixture([{bounded}, {bounded}, {line}], weights=[{p}, {datum}, {positive}])
        FromPdf(v -> 1 + {fraction} * sin((v - {at}) / {size1}), {origin} - {size1}, {origin} + {size1})
        FromPdf(v -> 1 / (1 + exp((v - {at1}) / {size1} * 20)), {at1} - {size1}, {at1} + {size1})
        FromPdf(v -> exp(-(v - {at1}) / {size}) + {datum}, {at1}, {at1} + {size})
        FromCdf(v -> tanh((v - {at1}) / {size}), {at1}, {at1} + {size})
        Empirical({origin} + {unit} * samples) | Empirical({origin} + {unit} * samples, bins=5)
        Tabulated({origin} + {unit} * grid, t) | FromQuantiles([0, 0.2, 0.7, 1], {at} + {size} * grid)
        FromPdf(v -> 1 + interp((v - {at1}) / {size1}, grid, t), {at1} - {size1}, {at1} + {size1})
        FromPdf(v -> pdf(N({at}, {size}), v) + pdf(Laplace({at}, {size}), v), {at1}, {at1} + {size})
    """,
    "half": """
        HalfNormal({size}) | Rayleigh({size}) | HalfCauchy({size}) | Exponential(scale={size})
        Maxwell({size}) | GeneralizedPareto({tame} / 4, 0, {size}) | HalfStudentT(0.5 + {positive}, {size})
        Exponential(rate=1 / {size}) | Gamma({positive}, scale={size}) | Gamma({positive}, rate=1 / {size})
        InverseGamma(0.5 + {positive}, {size}) | Weibull(0.3 + 3 * {fraction}, {size})
        LogNormal(log({size}), {fraction} * 2) | FromCdf(v -> 1 - exp(-(v / {size})^(1 + {fraction})), 0, inf)
        FromPdf(v -> (v / {size1})^{tame_power} * exp(-v / {size1}), 0, inf) | Mixture([{half}, {half}])
    """,
    "ranged": """
        LogUniform({size1}, {size1} * (1 + {positive})) | Pareto(0.5 + {positive}, {size})
        PowerLaw({tame}, {size1}, {size1} * (1 + {positive})) | PowerLaw({positive} - 0.8, 0, {size})
        PowerLaw(-1.5 - {positive}, {size}, inf) | PowerLaw({datum} * {tame} - 1, {size1}, 9 * {size1})
        Truncated({half}, low={size}) | Truncated({half}, high={size})
    """,
    "share": """
        Beta({positive}, {positive}) | Kumaraswamy({positive}, {positive}) | U(0, {fraction})
        Truncated(Beta({positive}, {positive}), {fraction} / 2, 0.7) | Tabulated(hump, low=0, high=1)
    """,
    "plain": """
        {share} | {share} | Sine() | Sine({fraction}, 1 + 2 * {fraction}) | Cosine()
        Cosine(-{fraction}, {fraction})
        ChiSquared(0.5 + {positive}) | BetaPrime({positive}, 0.5 + {positive}) | VonMises({tame}, {positive})
        VonMises({tame}, {positive}, low={n})
        VonMises({tame}, {datum} * {positive}) | Truncated(VonMises({fraction}, {positive}), -{fraction}, 2)
    """,
    "whole": """
        Bernoulli({fraction}) | Bernoulli({datum} * {fraction} / 2) | DiscreteUniform(-2, ceil({positive}))
        Poisson({positive}) | Poisson({datum} * {positive}) | Binomial(ceil(3 * {positive}), {fraction})
        Categorical([{fraction1} / 2, 1 - {fraction1}, {fraction1} / 2])
        Truncated(Poisson({positive}), 1, 9) | NegativeBinomial({positive}, {fraction})
        Geometric({fraction})
        Categorical([0.2, 0, 0.8], values=[-1, 0.5, 4]) | Mixture([0, Poisson({positive})], [{p}, {fraction}])
    """,
    "spiked": """
        Mixture([{at}, {line}], weights=[{fraction}, {p}]) | Mixture([{origin}, {bounded}])
        Truncated(Mixture([{at1}, {line}]), low={at1} - {size})
    """,
    # Operations that can be undone, and some that cannot. These are in plain numbers.
    "changed": """
        log({half}) | log10({ranged}) | log2({half}) | log1p({half}) | sqrt({half}) | {half}^{p}
        1 / {ranged}
        exp({share} * {positive} / 9) | 10^U({n} - 3, {positive} / 9 + 2) | expm1({share}) | sinh({share})
        asinh({line}) | atan({line}) | tanh({share}) | erf({share}) | erfc({share}) | asin({share})
        acos({share})
        atanh({share} * 0.9) | acosh(1 + {half}) | cosh({share}) | cos(Sine()) | sin(Cosine()) | tan({share})
        {bounded}^3 | abs(-{half}) | {p}^{share} | {tame} - {line} / {positive} | {positive} / (1 + {half})
        exp(atan({spiked})) | {line}^2 | {line} + {share} | N({line}, {positive}) | t[DiscreteUniform(0, 3)]
        expit(N({fraction}, {fraction})) | ndtr(N(0, {fraction})) | softplus(N({n}, {fraction}))
        logit(0.9 * {share}) | ndtri(0.9 * {share}) | interp({share}, grid, cumsum(t + 1))
        {tame} + Ash([0, 0.5, 2], [0.5, 0.3, 0.2]) | {positive} * PointNormal(0.6, {p})
    """,
}
# With the frames that each allows: 0 is plain numbers, 1 has a unit, and 2 has an offset too.
SCALARS = [
    *[("{line}", 2), ("{bounded}", 2), ("{half}", 1), ("{ranged}", 1), ("{changed}", 0)] * 3,
    *[("{plain}", 0), ("{whole}", 0), ("{spiked}", 2), ("{origin} + {half}", 2), ("{at} - {ranged}", 2)],
    *[("{at} + {size} * {plain}", 2), ("{at} + {size} * {whole}", 2), ("{at} + {size} * {spiked_plain}", 2)],
]
VECTORS = [
    ("Ordered({line}, 3)", 2),
    ("Ordered({bounded}, 2)", 2),
    ("Ordered({half}, 3)", 1),
    ("N([{at}, {at}], {size})", 2),
    ("Dirichlet([{positive}, {positive}, {positive}])", 0),
    ("LKJ(3, 0.5 + {positive})", 0),
    ("MultivariateNormal([{at}, {at}], {covariance})", 2),
    ("MultivariateNormal([{at}, {at}], sd=[{size}, {size}], corr=[2 * {fraction} - 1])", 2),
    ("MultivariateNormal([{at}, {at}, {at}], sd=[{size}, {size}, {size}], corr=LKJ(3, 2))", 2),
    ("MultivariateStudentT(1 + {positive}, [{at}, {at}], {covariance})", 2),
    ("Empirical({origin} + {unit} * pairs)", 2),
    ("ZeroSumNormal({size}, 3)", 1),
    ("Laplace({at}, {size}, size=8)", 2),
    ("N({origin} + {unit} * {vector}, {size})", 2),
    ("exp({vector} / 9) * Gamma({positive}, scale={size}, size=8)", 1),
    ("MultivariateNormal({vector}, eye(8) * {positive} + matrix @ matrix)", 0),
    ("MultivariateNormal([{tame}, {tame}, 0], {positive} * corr_matrix(LKJ(3, 2)))", 0),
]
_SHORTHANDS = {
    "covariance": "[[{size1}^2, {fraction1} * {size1} * {size2}], "
    "[{fraction1} * {size1} * {size2}, {size2}^2]]",
    "tame_power": "2 * {fraction} - 0.5",
    "spiked_plain": "Mixture([0, N({tame}, {positive})], weights=[{p}, {p}])",
}
_FORMS = {
    kind: [form.strip() for form in re.split(r"[|\n]", forms) if form.strip()]
    for kind, forms in (VALUES | LAWS | _SHORTHANDS).items()
}
_FRAMES = [("0", "1"), ("0", "unit"), ("offset", "unit")]
_PLATES = 3, 8  # the second stays whole


@numba.njit
def jitted(a, b):
    return np.arctan(a) / (1 + b)


@numba.njit
def jitted_slopes(a, b):
    return 1 / (1 + a * a) / (1 + b), -np.arctan(a) / (1 + b) ** 2


_FUNCTIONS = {"jitted": (jitted, jitted_slopes), "hump": lambda x: 1 + x * (1 - x)}
# What a declaration starts with, if it uses that name.
_PRELUDE = {"bend": "bend(a, b) = tanh(a) / (1 + b) + erf(a)", "knob": "knob = Hyper(1.303, low=0.3, high=3)"}


@dataclass
class Statement:
    name: str
    expression: str
    turns: range | None = None  # of a plate, whose index is i

    def __str__(self):
        if self.turns is None:
            return f"{self.name} = {self.expression}"
        return f"{self.name}[i] = {self.expression} for i in range({self.turns.start}, {self.turns.stop})"


@dataclass
class Declaration:
    statements: list[Statement]
    requirements: list[str]
    factors: list[tuple[str, str]]  # a value, and its distribution
    data: dict
    dimensions: dict[str, int]  # by name: 1 if its values are in `unit`, and 0 if they are plain numbers

    @property
    def text(self):
        lines = [*map(str, self.statements), *(f"require {line}" for line in self.requirements)]
        body = "\n".join([*lines, *(f"factor {value} ~ {law}" for value, law in self.factors)])
        return "\n".join([*(line for name, line in _PRELUDE.items() if name in body), body])

    def from_text(self):
        return pj.compile(self.text, data=self.data, functions=_FUNCTIONS)

    def from_python(self):
        scope = {name: getattr(pj, name) for name in PYTHON_NAMES} | self.data | {"np": np, "inf": np.inf}
        # Python has decided a condition on numbers alone, and pj.where refuses a plain bool.
        scope["where"] = lambda condition, a, b: pj.where(np.logical_and(condition, True), a, b)
        scope["Ash"] = lambda sk, wk: pj.draw(pj.Ash(sk, wk, scaled=False))  # these two are classes in Python
        scope["PointNormal"] = lambda *numbers: pj.draw(pj.PointNormal(*numbers))
        scope |= _FUNCTIONS | {"jitted": pj.function(_FUNCTIONS["jitted"])}
        scope |= {"bend": lambda a, b: pj.tanh(a) / (1 + b) + pj.erf(a), "knob": pj.Hyper(1.303, 0.3, 3)}
        for name, expression, turns in (vars(statement).values() for statement in self.statements):
            if turns is None:
                scope[name] = eval(_in_python(expression), scope)
            for i in turns or ():
                scope.setdefault(name, []).append(eval(_in_python(expression), scope | {"i": i}))
        require = [eval(_in_python(line), scope) for line in self.requirements]
        factors = [eval(_in_python(f"logpdf({law}, {value})"), scope) for value, law in self.factors]
        names = [*["knob"] * ("knob" in self.text), *self.dimensions]
        return pj.compile({name: scope[name] for name in names}, require=require, factors=factors)

    def __str__(self):
        used = {name: value for name, value in self.data.items() if re.search(rf"\b{name}\b", self.text)}
        return f"{self.text}\ndata = { {name: np.asarray(value).tolist() for name, value in used.items()} }"


def _in_python(text):
    text = re.sub(r"t\[(DiscreteUniform\(.*?\))\]", r"np.choose(\1, t)", text)
    for word, python in [("v ->", "lambda v:"), ("^", "**"), ("not ", "np.logical_not")]:
        text = text.replace(word, python)
    return text.replace(" and ", ") & (").replace(" or ", ") | (")


class _Generator:
    def __init__(self, case, variant):
        self.shape, self.numbers = random.Random(f"{case}"), random.Random(f"{case} {variant}")
        self.plate = _PLATES[case % 2]
        self.is_extreme = variant % 3 == 2
        self.statements, self.dimensions = [], {}
        self.reals = []  # the earlier values, each in its own units
        self.origin, self.unit = _FRAMES[0]
        self.in_plate = self.is_constant = False

    def number(self, kind):
        low, high = {"fraction": (0.1, 0.9), "positive": (0.3, 3), "p": (0.3, 3)}.get(kind, (-2, 2))
        value = self.numbers.uniform(low, high)
        if self.is_extreme and kind == "positive":
            value = 10 ** self.numbers.uniform(-1.5, 1.5)
        value = round(value, 2) + 0.003  # never 0, 1 or a half, which kernels spell out
        return f"{value:.3f}" if value > 0 else f"({value:.3f})"

    def filled(self, form, depth):
        chosen = {}

        def fill(match):
            kind, label = match.groups()
            if not label or match[0] not in chosen:
                chosen[match[0]] = self.one(kind, depth)
            return chosen[match[0]]

        return re.sub(r"\{([a-z_]+)(\d?)\}", fill, form)

    def one(self, kind, depth):
        """`depth` is how many more levels of operations there may be."""
        if kind in ("origin", "unit"):
            return getattr(self, kind)
        if kind == "datum":
            return "wide[i]" if self.in_plate else f"t[{self.shape.randrange(2)}]"
        if kind in ("at", "size"):
            value = self.one("tame" if kind == "at" else "positive", depth)
            value = value if self.unit == "1" else f"(unit * {value})"
            return value if kind == "size" or self.origin == "0" else f"(offset + {value})"
        if kind == "real" and self.reals and not self.is_constant:
            return self.shape.choice(self.reals)
        if kind in LAWS:
            forms = [
                form for form in _FORMS[kind] if depth > 1 or not re.search(r"\{(line|half|bounded)", form)
            ]
            form = self.shape.choice(forms)
            return self.filled(form, depth - bool(re.search(r"\{(line|half|bounded)", form)))
        if kind in _SHORTHANDS:
            text = self.filled(_FORMS[kind][0], depth)
            return f"({text})" if kind == "tame_power" else text
        is_number = self.is_constant or not self.reals or depth < 0 or self.shape.random() < 0.3
        if kind in ("n", "p", "real") or (kind in ("tame", "positive", "fraction") and is_number):
            return self.number(kind)
        forms = [form for form in _FORMS[kind] if depth > 0 or kind == "rooted" or "{real" in form]
        text = f"({self.filled(self.shape.choice(forms), depth - 1)})"
        # Python's form splits the inner brackets at `and` and `or`, since & and | bind tightly.
        return f"({text})" if " and " in text or " or " in text else text

    def define(self, form, frames, layout="scalar"):
        name, frame = f"x{len(self.dimensions)}", self.shape.choice([frames, self.shape.randint(0, frames)])
        (self.origin, self.unit), self.dimensions[name] = _FRAMES[frame], min(frame, 1)
        self.is_constant = bool(re.search("|".join(LAWS), form)) and self.shape.random() < 0.2
        own = ["{}", "({} / unit)", "(({} - offset) / unit)"][frame].format
        if layout == "recurrence":
            self.statements.append(Statement(name, self.filled("N({at}, {size})", 0), range(1)))
        earlier, self.in_plate = self.reals, layout in ("plate", "recurrence")
        self.reals = [*earlier, *[own(f"{name}[i - 1]")] * 4] if layout == "recurrence" else earlier
        turns = range(layout == "recurrence", self.plate) if self.in_plate else None
        self.statements.append(Statement(name, self.filled(form, 2), turns))
        parts = ["{}"] if layout == "scalar" else ["{}[0]", "{}[1]", "mean({})", "max({})"]
        self.reals = earlier + [own(self.shape.choice(parts).format(name)) for _ in range(2)]
        self.in_plate = self.is_constant = False


def declaration(case, variant=0, unit=None):
    """With another `unit`, it is the same prior in other units. A power of 2 changes no digit."""
    generator = _Generator(case, variant)
    shape, numbers = generator.shape, generator.numbers
    generator.define(shape.choice(["N({at}, {size})", "U({at1}, {at1} + {size})"]), 2)
    for _ in range(2):
        layout = shape.choice(["scalar"] * 5 + ["plate", "plate", "recurrence", "vector", "vector"])
        generator.define(*shape.choice(VECTORS if layout == "vector" else SCALARS), layout)
    generator.define("atan({real}) + {tame}", 0, shape.choice(["scalar", "plate"]))
    requirements = [generator.filled("(({real} > {n} or {real} < {n}))", 0)] if shape.random() < 0.2 else []
    factors = [(generator.filled("{tame}", 1), generator.filled("N({n}, 5 * {p})", 0))] * (
        shape.random() < 0.2
    )

    usual_unit = 2.0 ** numbers.randint(-100, 166)
    distance = numbers.choice([-1, 1]) * 10 ** numbers.choice([numbers.uniform(0, 3), numbers.uniform(3, 9)])
    unit, rng = unit or usual_unit, np.random.default_rng(numbers.getrandbits(32))
    t = rng.uniform(0.2, 1.9, 4).round(2) + 0.003
    t[[shape.randrange(2), shape.randrange(4)]] = 0  # a zero can change the kernels
    data = {"unit": unit, "offset": unit * distance, "t": t, "grid": np.array([-1, 0.2, 0.5, 2])}
    data |= {"samples": rng.gamma(3, size=40).round(3), "pairs": rng.normal(size=(40, 2)).round(3)}
    matrix = rng.uniform(-0.06, 0.06, (8, 8)).round(3)
    data |= {"wide": np.r_[t, rng.uniform(0.2, 1.9, 4).round(2) + 0.003], "matrix": matrix + matrix.T}
    data |= {"picks": np.array([3, 0, 0, 7, 2, 5, 5, 1]), "square": rng.normal(size=(4, 4)).round(3)}
    return Declaration(generator.statements, requirements, factors, data, generator.dimensions)
