"""Formulas of families whose textbook forms cancel or overflow in ways that no rewrite removes."""

from __future__ import annotations

from typing import Any

Expr = Any
_SERIES_BELOW = 1e-4
_FAR = 10**150  # beyond this a square overflows, and a t distribution's tail is a pure power


def _span(m: Any, top: Expr, bottom: Expr) -> Expr:
    return m.minimum(m.log_ratio(top, bottom), 1e300)  # finite, so that derivatives are too


def _power_law(m: Any, alpha: Expr, low: Expr, high: Expr) -> tuple[Expr, Expr, Expr]:
    """Whether the mass in log x rises, the rate at which it falls from its heavy end, and that end."""
    rises = alpha + 1 > 0
    return rises, m.where(rises, alpha + 1, -alpha - 1), m.where(rises, high, low)


def _decayed(m: Any, rate: Expr, span: Expr) -> Expr:
    """The integral of exp(-rate t) over the span."""
    y = rate * span
    return m.where(y < _SERIES_BELOW, span * (1 - y / 2 + y**2 / 6), (1 - m.exp(-y)) / rate)


def power_law_density(m: Any, x: Expr, alpha: Expr, low: Expr, high: Expr) -> Expr:
    _, rate, end = _power_law(m, alpha, low, high)
    return m.exp(m.times(alpha, m.log_ratio(x, end))) / (end * _decayed(m, rate, _span(m, high, low)))


def power_law_cdf(m: Any, x: Expr, alpha: Expr, low: Expr, high: Expr) -> Expr:
    rises, rate, _ = _power_law(m, alpha, low, high)
    share = _decayed(m, rate, _span(m, x, low)) / _decayed(m, rate, _span(m, high, low))
    return share * m.exp(m.where(rises, -rate * _span(m, high, x), 0))


def power_law_survival(m: Any, x: Expr, alpha: Expr, low: Expr, high: Expr) -> Expr:
    rises, rate, _ = _power_law(m, alpha, low, high)
    share = _decayed(m, rate, _span(m, high, x)) / _decayed(m, rate, _span(m, high, low))
    return share * m.exp(m.where(rises, 0, -rate * _span(m, x, low)))


def power_law_quantile(m: Any, p: Expr, q: Expr, alpha: Expr, low: Expr, high: Expr) -> Expr:
    rises, rate, end = _power_law(m, alpha, low, high)
    span, near, far = _span(m, high, low), m.where(rises, q, p), m.where(rises, p, q)
    y = rate * span
    series = span * near * (1 - y * far / 2 + y**2 * far * (far - near) / 6)
    exact = -m.log_near_one(far + near * m.exp(-y), near * m.expm1(-y)) / rate
    return m.scaled_exp(end, m.where(rises, -1, 1) * m.where(y < _SERIES_BELOW, series, exact))


def pareto_hazard(m: Any, x: Expr, shape: Expr) -> Expr:
    """log(1 + shape x) / shape, which is x at a shape of 0."""
    y = m.maximum(shape * x, -1)  # the upper bound is rounded
    return m.where(m.absolute(y) < _SERIES_BELOW, x * (1 - y / 2 + y**2 / 3 - y**3 / 4), m.log1p(y) / shape)


def generalized_pareto_quantile(m: Any, p: Expr, q: Expr, shape: Expr) -> Expr:
    hazard = -m.log_near_one(q, -p)
    y = shape * hazard
    return m.where(
        m.absolute(y) < _SERIES_BELOW, hazard * (1 + y / 2 + y**2 / 6 + y**3 / 24), m.expm1(y) / shape
    )


def triangular_cdf(m: Any, x: Expr, low: Expr, mode: Expr, high: Expr) -> Expr:
    rise, fall, past = m.grouped(mode - low), m.grouped(high - mode), m.grouped(x - mode)
    rising = (x - low) ** 2 / rise
    return m.where(x < mode, rising, rise + past * (2 - past / fall)) / (high - low)


def triangular_density(m: Any, x: Expr, low: Expr, mode: Expr, high: Expr) -> Expr:
    falling = m.where(x > mode, (high - x) / (high - mode), 1)
    return 2 * m.where(x < mode, (x - low) / (mode - low), falling) / (high - low)


def triangular_quantile(m: Any, p: Expr, q: Expr, low: Expr, mode: Expr, high: Expr) -> Expr:
    width, rise, fall = m.grouped(high - low), m.grouped(mode - low), m.grouped(high - mode)
    excess = m.where(p < q, p * width - rise, fall - q * width)
    falling = mode + excess / (1 + m.sqrt(m.grouped(q * width / fall)))
    return m.where(excess <= 0, low + width * m.sqrt(m.grouped(p * rise / width)), falling)


def sine_mass(m: Any, start: Expr, end: Expr) -> Expr:
    return 2 * m.sin((end + start) / 2) * m.sin((end - start) / 2)


def sine_quantile(m: Any, p: Expr, q: Expr, low: Expr, high: Expr) -> Expr:
    sine, cosine = (m.sqrt(q * f(low / 2) ** 2 + p * f(high / 2) ** 2) for f in (m.sin, m.cos))
    return 2 * m.atan2(sine, cosine)


def cosine_mass(m: Any, start: Expr, end: Expr) -> Expr:
    return 2 * m.cos((end + start) / 2) * m.sin((end - start) / 2)


def cosine_quantile(m: Any, p: Expr, q: Expr, low: Expr, high: Expr) -> Expr:
    halves = [m.grouped(m.pi / 4 - bound / 2) for bound in (low, high)]
    below, above = (q * f(halves[0]) ** 2 + p * f(halves[1]) ** 2 for f in (m.sin, m.cos))
    return m.atan2(q * m.sin(low) + p * m.sin(high), 2 * m.sqrt(m.grouped(below * above)))


def _near_and_beyond(m: Any, x: Expr) -> tuple[Expr, Expr]:
    return m.minimum(m.absolute(x), _FAR), m.maximum(m.absolute(x) / _FAR, 1)


def student_density(m: Any, x: Expr, df: Expr) -> Expr:
    near, beyond = _near_and_beyond(m, x)
    kernel = (1 + near**2 / df) ** (-(df + 1) / 2) * beyond ** (-df - 1)
    return kernel * m.exp(-m.log_beta(df / 2, m.S.Half)) / m.sqrt(df)


def student_cdf(m: Any, x: Expr, df: Expr) -> Expr:
    near, beyond = _near_and_beyond(m, x)
    both = m.log_beta_tail(df / 2, m.S.Half, df / (df + near**2), near**2 / (df + near**2), -1)
    tail = m.exp(both - df * m.log(beyond)) / 2
    return m.where(x < 0, tail, 1 - tail)


def half_student_cdf(m: Any, x: Expr, df: Expr) -> Expr:
    """Where a square would underflow, the mass below x is in proportion to x."""
    near, beyond = _near_and_beyond(m, x)
    held, is_low = m.maximum(near, m.S.One / _FAR), x < 1
    log_mass = m.log_beta_tail(
        df / 2, m.S.Half, df / (df + held**2), held**2 / (df + held**2), m.where(is_low, 1, -1)
    )
    mass = m.exp(log_mass + m.where(is_low, m.log(near / held), -df * m.log(beyond)))
    return m.where(is_low, mass, 1 - mass)
