"""The metrics: the curves that tables and plots can show."""

from jaxrl_sel._util.checks import one_of

METRICS = {
    "regret": "Regret",
    "realised_regret": "Realised regret",
    "gap_regret": "Gap regret",
    "reward": "Reward",
    "average_reward": "Average reward",
}
NO_GAIN = (
    "there is no regret, since g* is unknown here; "
    "use average_reward, or give js.problem a Markov model or a gain"
)


def choose_metric(name: str | None, gain: float | None) -> str:
    """`name` or the default metric, for a world whose `gain` may be None."""
    if name is None:
        return "average_reward" if gain is None else "regret"
    if one_of("metric", name, METRICS).endswith("regret") and gain is None:
        raise ValueError(NO_GAIN)
    return name


def higher_is_better(metric: str) -> bool:
    return metric.endswith("reward")
