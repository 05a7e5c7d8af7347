"""Pictures of what a selector chose: its models' shares and weights, and BLB's stages."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from jaxrl_sel.agents.selection.blb_stages import log2_plus_one
from jaxrl_sel.agents.selection.blb_stages import stages as schedule
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.engine.simulation import Run
from jaxrl_sel.results.parts import AgentResults
from jaxrl_sel.results.plots import COLOURS, literal, new_axes
from jaxrl_sel.results.results import Results

_SIZE = (6.4, 3.6)  # inches
_NAMED = 6  # models that get a colour of their own
_ROWS = 24  # models that get a row of their own
_OTHERS = "#BBBBBB"
_UNKNOWN_SEED = -1  # of a run, which holds only its key
_SMOOTHING = 1.5  # a share is of the steps since the time was this much smaller


def shares(
    results: Results | Run,
    label: str | None = None,
    seed: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of recent steps that each model played, over time, and return the axes.

    Args:
      results: of a sweep, or a run of `simulate`. A run holds no names, so its models are numbered.
      label: a selector. It may be left out if there is one.
      seed: one run. By default the mean of all.
      ax: where to draw. By default a new figure.
    """
    results = _as_results(results, label, seed)
    label, agent = results.agent(label, "played", "selector")
    played = np.pad(_over(results, agent.curves["played"], seed), ((1, 0), (0, 0)))
    recent = played[1:] - played[results.times.searchsorted(results.times / _SMOOTHING, "right")]
    ax = _stack(results, label, recent / recent.sum(1, keepdims=True), ax)
    ax.set_ylabel(f"Share of recent steps\n({_seeds(results, seed)})")
    return ax


def weights(
    results: Results | Run,
    label: str | None = None,
    seed: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the weight that `select` gave each model over time. The rest is as in `shares`."""
    results = _as_results(results, label, seed)
    label, agent = results.agent(label, "weights", "agent made by select")
    ax = _stack(results, label, _over(results, agent.curves["weights"], seed), ax)
    ax.set_ylabel(f"Weight\n({_seeds(results, seed)})")
    return ax


def stages(
    results: Results | Run,
    label: str | None = None,
    seed: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw one run of BLB stage by stage: each model's lower bound, and which were exploited and
    eliminated. The seed is by default the first, and the rest is as in `shares`.
    """
    results = _as_results(results, label, seed)
    label, agent = results.agent(label, "eliminated", "agent made by blb")
    row = 0 if seed is None else results.row(seed)
    count = schedule(1, log2_plus_one).end.searchsorted(results.times[-1]) + 1
    bounds, exploited, eliminated = (
        agent.findings[name][row, :count].T for name in ("lower_bounds", "exploited", "eliminated")
    )
    shown = np.sort(np.argsort(-(exploited >= 0).sum(1), kind="stable")[:_ROWS])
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
    ax.set_yticks(
        range(len(shown)), [literal(_name(results, agent.models[j])) for j in shown], size="small"
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    title = f"{label}, {_seeds(results, results.seeds[row])}"
    ax.set(title=literal(title), xlabel="Stage i, of $2^i$ steps")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, frameon=False)
    return ax


def _as_results(given: Results | Run, label: str | None, seed: int | None) -> Results:
    """What was `given`, if it is a sweep's results, or else a run as the only seed of some."""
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
    unknown, about = np.full(1, np.nan), Description("Selector")
    agent = AgentResults(about, curves, findings, unknown, unknown, np.array([""]), "", 0, 0)
    times, world = np.asarray(given.times), {"name": "", "gain": None}
    return Results(times, np.array([_UNKNOWN_SEED]), {about.label: agent}, world, {})


def _over(results: Results, curves: np.ndarray, seed: int | None) -> np.ndarray:
    return curves.mean(0) if seed is None else curves[results.row(seed)]


def _seeds(results: Results, seed: int | None) -> str:
    if results.seeds[0] == _UNKNOWN_SEED:
        return "one run"
    if seed is None and len(results.seeds) > 1:
        return f"mean of {len(results.seeds):,} seeds"
    return f"seed {results.seeds[0] if seed is None else seed}"


def _name(results: Results, model: str) -> str:
    return model + " (Markov)" * (model in results.world.get("markov", ()))


def _stack(results: Results, label: str, parts: np.ndarray, ax: Axes | None) -> Axes:
    """Stack `parts` [N, J], with the models that played most by name, and the rest together."""
    agent = results.agents[label]
    played = agent.curves.get("played")
    so_far = parts if played is None else played.mean(0) / results.times[:, None]
    order = np.argsort(-so_far[len(parts) // 3 :].mean(0), kind="stable")
    layers = list(parts.T[order[:_NAMED]])
    names = [literal(_name(results, agent.models[j])) for j in order[:_NAMED]]
    if len(rest := order[_NAMED:]):
        colours = [*COLOURS[:_NAMED], _OTHERS]
        layers.append(parts[:, rest].sum(1))
        names.append(f"{len(rest)} other" + "s" * (len(rest) > 1))
    else:  # a model then keeps its colour from one picture to the next
        colours = [COLOURS[j] for j in order]
    ax = ax or new_axes(_SIZE)
    handles = ax.stackplot(results.times, layers, colors=colours, lw=0)
    ax.legend(
        handles[::-1],
        names[::-1],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        fontsize="small",
        frameon=False,
    )
    title = literal(f"{results.world['name']}\n{label}".strip())
    ax.set(title=title, xlabel="Steps", xscale="log", ylim=(0, 1))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.margins(x=0)
    return ax
