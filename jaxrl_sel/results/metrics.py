"""The metrics: the curves that tables and plots can show."""

from jaxrl_sel._util.checks import one_of
from jaxrl_sel.engine.checkpoints import MAX_HORIZON
from jaxrl_sel.results.parts import Pool, ResultsData, curves_by_label

METRICS = {  # those of every agent, by which it is judged; any diagnostic may be shown too
    "regret": "Regret",
    "realised_regret": "Realised regret",
    "gap_regret": "Gap regret",
    "reward": "Reward",
    "average_reward": "Average reward",
}
REGRETS = ("regret", "realised_regret", "gap_regret")
NO_GAIN = (
    "there is no regret, since g* is unknown here; "
    "use average_reward, or give js.problem a Markov model or a gain"
)


def choose_metric(name: str | None, gain: float | None, horizon: int) -> str:
    """`name`, which is one of `METRICS`, or the default, for a world whose `gain` may be None."""
    if name is None:  # past 2e9 steps, the noise in "regret" hides all learning
        regret = "regret" if horizon <= MAX_HORIZON else "gap_regret"
        return "average_reward" if gain is None else regret
    if one_of("metric", name, METRICS) in REGRETS and gain is None:
        raise ValueError(NO_GAIN)
    return name


def recorded(results: ResultsData) -> list[str]:
    """The names of `METRICS`, and of every curve that some agent has."""
    return list(METRICS | {name: "" for a in results.agents.values() for name in a.curves})


def check_metric(results: ResultsData, name: str | None) -> str:
    """`name` or the default metric, if some agent has one number of it at each checkpoint."""
    if results.pool and isinstance(name, str) and name in results.pool.left_out:
        raise ValueError(f"{name} was not pooled, since {results.pool.left_out[name]}")
    if name is not None and name not in (names := recorded(results)):
        raise ValueError(
            f"unknown metric {name!r}: no agent here recorded it; choose from {', '.join(names)}"
        )
    if name is None or name in METRICS:
        return choose_metric(name, results.world["gain"], results.times[-1])
    for label, curve in curves_by_label(results, name).items():
        if curve.ndim > 2:
            raise ValueError(
                f"{name} of {label} has shape {curve.shape[2:]} at each checkpoint, and a metric "
                f"must be one number; index the arrays of results.curves({name!r}) instead"
            )
    return name


def higher_is_better(metric: str) -> bool:
    return metric in METRICS and metric not in REGRETS


def heading(metric: str, pool: Pool | None) -> str:
    """What a table calls the values of `metric`."""
    is_relative = pool and pool.baseline is not None and metric in REGRETS
    return f"relative {metric}" if is_relative else metric


def axis_label(metric: str, pool: Pool | None) -> str:
    """What a plot calls them."""
    words = heading(metric, pool).replace("_", " ")
    return words[:1].upper() + words[1:]
