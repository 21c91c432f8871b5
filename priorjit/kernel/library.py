"""What a kernel may call: where each function lives, and roughly what it costs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from priorjit.kernel.code import Invocation, Name, Statement, parts, parts_in

_BY_MODULE = {
    "math": "inf nan",
    "numba": "njit prange",
    "priorjit.simd.elementary": """
        HUGE TINY acos acosh arccot asin asinh atan atan2 atanh ceil chain copysign cos cosh exp expm1 floor
        floored_tail hypot just_above just_below leftover log log10 log1mexp log1p log2 log_abs log_mix
        log_near_one log_ratio logaddexp odds_of overshoot portion power relative_exp scaled_exp sign sin sinh
        sqrt square tan tanh tied times expit logit""",
    "priorjit.simd.entry_points": """INTEGER MATRIX POINT ROWS VECTOR entry_point in_lanes one_at_a_time
        outcome threaded tiling without_gil""",
    "priorjit.simd.lanes": """all_in_cube any_lane clip inlined lane_least lane_sum maximum minimum where
        with_coordinate""",
    "priorjit.numerics.cumulative": "cumulative_table cumulative_value",
    "priorjit.simd.memory": """address_in advanced as_integers clear pointer pointer_like release scratch
        zero_lanes""",
    "priorjit.simd.records": "constant gather integer",
    "priorjit.simd.rows": "load_rows load_some store_rows store_some",
    "priorjit.simd.tiles": "apart derived derived_along loaded_tile tile_at",
    "priorjit.simd.likelihood": "all_finite log_likelihood rejected",
    "priorjit.simd.addresses": "call_batch",
    "priorjit.simd.plates": """add_at check check_each live load load_at plate_all plate_step plate_sum store
        store_at""",
    "priorjit.numerics.cholesky": "cholesky",
    "priorjit.numerics.curves": "curve_piece curve_slope curve_value grid_entry",
    "priorjit.simd.external": "external external_slope",
    "priorjit.numerics.dense": """cholesky_adjoints product product_adjoints solve_lower
        solve_lower_adjoints""",
    "priorjit.numerics.products": "add_adjoints add_to_each panel_product sum_of",
    "priorjit.numerics.gamma": "digamma i0e i1e log_beta log_beta_tail log_gamma log_gamma_tail",
    "priorjit.numerics.increments": "solve_integral",
    "priorjit.numerics.joint": "conditional_quantile log_part_sum part_sum_slopes",
    "priorjit.numerics.lookup": """linear_quantile listed_log_mass listed_log_tail listed_quantile
        panel_cdf panel_log_density panel_log_slope panel_log_tail table_quantile""",
    "priorjit.numerics.normal": """erf erfc erfcx log_ndtr ndtr normal_quantile normal_quantile_of_log
        ndtri scaled_log_ndtr""",
    "priorjit.numerics.quadrature": "log_integral log_mass_between mean_under",
    "priorjit.numerics.roots": "past_ties rarely search_tail solve_log_tail solve_tail",
    "priorjit.numerics.scans": "bulk_distance negative_share next_change",
    "priorjit.numerics.skew": "log_skew_tail",
    "priorjit.numerics.sums": "log_sum_over mean_over",
    # For shrinkage priors
    "priorjit.kernel.mixture.jobs": "BLOCK UNINFORMATIVE",
    "priorjit.numerics.posterior_draws": "component_quantile",
    "priorjit.numerics.posterior_nodes": "posterior_rule rule_block",
    "priorjit.numerics.truncated": """hazard scaled_mass truncated_mean truncated_shift truncated_variance
        window_mass window_shift window_variance""",
    "priorjit.shrinkage.regression.columns": "ascent_sweep",
    "priorjit.shrinkage.regression.gibbs": "gibbs_swaps gibbs_sweep",
    "priorjit.shrinkage.trend.knots": "knot_sweep",
    "priorjit.simd.inlining": "called",
    "priorjit.simd.row_by_row": "row_by_row",
}
HOMES = {name: module for module, names in _BY_MODULE.items() for name in names.split()}

# Against a plain step. These decide only when threads start, and how a long batch is cut.
_COSTS = {
    **dict.fromkeys(["log_gamma_tail", "log_beta_tail", "log_skew_tail", "search_tail"], 30),
    **dict.fromkeys(["log_integral", "mean_under", "solve_integral", "log_sum_over", "mean_over"], 1000),
    "solve_tail": 100,
}
_SOLVER_TURNS = 10


def cost(body: Iterable[Statement], helpers: Mapping[str, int]) -> int:
    """That of the dearest call. `helpers` has the costs of the functions that a call may be passed."""
    most = 1
    for part in parts_in(body):
        if isinstance(part, Invocation):
            passed = [name.text for v in part.operands[:2] for name in parts(v) if isinstance(name, Name)]
            inner = max((helpers.get(name, 1) for name in passed), default=1)
            turns = _SOLVER_TURNS if part.function == "solve_tail" else 1
            most = max(most, _COSTS.get(part.function, 1), inner * turns * (part.function != "rarely"))
    return most
