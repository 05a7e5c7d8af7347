"""Pictures of what a selector chose: its models' shares and weights, and BLB's stages."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.engine.simulation import Run
from jaxrl_sel.results.figures import legend_below, literal, new_axes, set_title
from jaxrl_sel.results.parts import AgentResults
from jaxrl_sel.results.results import Results
from jaxrl_sel.results.styles import COLOURS

_SIZE = (6.4, 3.6)  # inches
_MAX_NAMED = 6  # models that get a colour and a legend entry
_MAX_ROWS = 24  # models in a picture of stages
_MAX_NAME = 40  # characters in the name of such a row
_GREY = "#BBBBBB"
_UNKNOWN_SEED = -1  # for a `Run`, which does not hold its seed
_SMOOTHING = 1.5  # the shares at time t are of the steps since t / 1.5


def shares(
    results: Results | Run,
    label: str | None = None,
    seed: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draws how a selector divided its steps among its models, as stacked areas over time.

    At time t, a model's height is its fraction of the steps since about 2t/3. The six models that
    played most are named, and the rest are drawn together.

    Args:
      results: the `Results` of a sweep, or a `Run` of `simulate`. A run has no names of models, so
        the picture numbers them.
      label: the label of a selector. Optional if there is only one.
      seed: the run to draw. By default the mean over all seeds.
      ax: the axes to draw on. By default those of a new figure.

    Returns:
      The axes.
    """
    results = _as_results(results, label, seed)
    label, agent = results.agent(label, "played", "selector")
    played = np.pad(_mean_or_seed(results, agent.curves["played"], seed), ((1, 0), (0, 0)))
    recent = played[1:] - played[results.times.searchsorted(results.times / _SMOOTHING, "right")]
    ax = _stack(results, label, recent / recent.sum(1, keepdims=True), ax)
    ax.set_ylabel(f"Share of recent steps\n({_seeds_caption(results, seed)})")
    return ax


def weights(
    results: Results | Run,
    label: str | None = None,
    seed: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draws the weight that `select` gave each model, as stacked areas over time.

    Args:
      results: the `Results` of a sweep, or a `Run` of `simulate`. A run has no names of models, so
        the picture numbers them.
      label: the label of an agent made by `select`. Optional if there is only one.
      seed: the run to draw. By default the mean over all seeds.
      ax: the axes to draw on. By default those of a new figure.

    Returns:
      The axes.
    """
    results = _as_results(results, label, seed)
    label, agent = results.agent(label, "weights", "agent made by select")
    ax = _stack(results, label, _mean_or_seed(results, agent.curves["weights"], seed), ax)
    ax.set_ylabel(f"Weight\n({_seeds_caption(results, seed)})")
    return ax


def stages(
    results: Results | Run,
    label: str | None = None,
    seed: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draws one run of BLB, with a column for each stage and a row for each model.

    A cell's colour is the model's lower bound, less the best one of that stage. Markers show which
    models were exploited and which were eliminated. At most 24 models are drawn, those that were
    exploited in the most stages.

    Args:
      results: the `Results` of a sweep, or a `Run` of `simulate`. A run has no names of models, so
        the picture numbers them.
      label: the label of an agent made by `blb`. Optional if there is only one.
      seed: the run to draw. By default the first seed.
      ax: the axes to draw on. By default those of a new figure.

    Returns:
      The axes.
    """
    results = _as_results(results, label, seed)
    label, agent = results.agent(label, "eliminated", "agent made by blb")
    row = 0 if seed is None else results.row(seed)
    count = (int(results.times[-1]) + 1).bit_length() - 1  # stage i ends at 2**(i + 1) - 2
    bounds, exploited, eliminated = (
        agent.findings[name][row, :count].T for name in ("lower_bounds", "exploited", "eliminated")
    )
    shown = np.sort(np.argsort(-(exploited >= 0).sum(1), kind="stable")[:_MAX_ROWS])
    ax = ax or new_axes((_SIZE[0] + 1, max(_SIZE[1], 1.2 + 0.22 * len(shown))))
    extent = (0.5, count + 0.5, len(shown) - 0.5, -0.5)
    image = ax.imshow((bounds - bounds.max(0))[shown], cmap="cividis", aspect="auto", extent=extent)
    ax.figure.colorbar(image, ax=ax, label="Lower bound, less the stage's best")
    for times, name, marker, colour in (
        (exploited, "exploited", "o", "white"),
        (eliminated, "eliminated", "X", COLOURS[1]),
    ):
        models, numbers = np.nonzero(times[shown] >= 0)
        ax.scatter(numbers + 1, models, marker=marker, c=colour, ec="black", lw=0.5, label=name)
    names = [literal(_shortened(_name(results, agent.models[j]))) for j in shown]
    ax.set_yticks(range(len(shown)), names, size="small")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("Stage i, of $2^i$ steps")
    set_title(ax, f"{label}, {_seeds_caption(results, results.seeds[row])}")
    legend_below(ax, ax.get_legend_handles_labels()[0])
    return ax


def _as_results(given: Results | Run, label: str | None, seed: int | None) -> Results:
    """`given` if it is a `Results`, or else the `Run` as results of one agent and one seed."""
    if isinstance(given, Results):
        return given
    if not isinstance(given, Run):
        raise TypeError(
            f"a {type(given).__name__} cannot be drawn; give the results of js.sweep, "
            "one world's of a study, or a run of js.simulate"
        )
    if label is not None or seed is not None:
        raise ValueError("a run has one agent and one seed; leave out label and seed")
    if np.ndim(given.reward) > 1:
        raise ValueError(
            "this is a batch of runs; draw one, jax.tree.map(lambda x: x[0], runs), or use js.sweep"
        )
    curves, findings = (
        {name: np.asarray(table)[None] for name, table in tables.items()}
        for tables in (given.diagnostics, given.findings)
    )
    unknown, description = np.full(1, np.nan), Description("Selector")
    agent = AgentResults(description, curves, findings, unknown, unknown, np.array([""]), "", 0, 0)
    times, world = np.asarray(given.times), {"name": "", "gain": None}
    return Results(times, np.array([_UNKNOWN_SEED]), {description.label: agent}, world, {})


def _mean_or_seed(results: Results, curves: np.ndarray, seed: int | None) -> np.ndarray:
    return curves.mean(0) if seed is None else curves[results.row(seed)]


def _seeds_caption(results: Results, seed: int | None) -> str:
    if results.seeds[0] == _UNKNOWN_SEED:
        return "one run"
    if seed is None and len(results.seeds) > 1:
        return f"mean of {len(results.seeds):,} {results.unit}s"
    return f"{results.unit} {results.seeds[0] if seed is None else seed}"


def _name(results: Results, model: str) -> str:
    return model + " (Markov)" * (model in results.world.get("markov", ()))


def _shortened(name: str) -> str:
    """`name`, less its middle if it is too long."""
    half = _MAX_NAME // 2
    return name if len(name) <= _MAX_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _stack(results: Results, label: str, parts: np.ndarray, ax: Axes | None) -> Axes:
    """Stacked areas of `parts` [N, J]. The models that played most are named, the rest summed."""
    agent = results.agents[label]
    played = agent.curves.get("played")
    so_far = parts if played is None else played.mean(0) / results.times[:, None]
    order = np.argsort(-so_far[len(parts) // 3 :].mean(0), kind="stable")
    layers = list(parts.T[order[:_MAX_NAMED]])
    names = [literal(_name(results, agent.models[j])) for j in order[:_MAX_NAMED]]
    if len(rest := order[_MAX_NAMED:]):
        colours = [*COLOURS[:_MAX_NAMED], _GREY]
        layers.append(parts[:, rest].sum(1))
        names.append(f"{len(rest)} other" + "s" * (len(rest) > 1))
    else:  # so that a model keeps its colour from one picture to the next
        colours = [COLOURS[j] for j in order]
    ax = ax or new_axes(_SIZE)
    legend_below(ax, ax.stackplot(results.times, layers, labels=names, colors=colours, lw=0))
    set_title(ax, f"{results.title}\n{label}".strip())
    ax.set(xlabel="Steps", xscale="log", ylim=(0, 1))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.margins(x=0)
    return ax
