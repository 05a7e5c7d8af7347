"""What a planner or a selector believes at the end of a run."""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxrl_sel._util.pytrees import Array, is_concrete
from jaxrl_sel.agents.inspection.display import Display
from jaxrl_sel.agents.inspection.episode_log import innermost
from jaxrl_sel.agents.inspection.learner import Learner, learner_of
from jaxrl_sel.agents.inspection.plausible import Plausible
from jaxrl_sel.agents.inspection.posterior import Credible, Posterior
from jaxrl_sel.agents.optimism.planner import Optimistic, OptimisticState
from jaxrl_sel.agents.sampling import Sampling, SamplingState
from jaxrl_sel.core.descriptions import describe
from jaxrl_sel.core.internal.origin import Origin, origin_of
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.traits import traits_of, unwrapped
from jaxrl_sel.ops.precision import precision_of
from jaxrl_sel.versioning.context import Context

MAX_DENSE = 2**24
_NO_ORIGIN = (
    "a run that has been copied, or has passed through jit, vmap or another JAX function, no "
    "longer knows its world and agent; make that seed's run again by a plain call of js.simulate"
)


class Interval(NamedTuple):
    """The `lower` and the `upper` end of an interval for each entry of a table."""

    lower: np.ndarray
    upper: np.ndarray


class Beliefs:
    """What an agent believes at the end of a run, as `beliefs` gives it.

    Its tables are NumPy arrays in the user's units. The counts, the estimates and the intervals
    cover every step so far, and the policy, the bias and the classes are those of the last plan.
    What the agent lacks is None. A table [S, A, S] is made when it is first read, and refused if it
    would have over 2²⁴ entries.

    It prints, and shows itself in a notebook, with the truth beside it where that is known.

    Attributes:
      label: The agent's label.
      t: The run's steps.
      model: The index of the representation that these tables are for, or None if there is none.
      states: [S] the state of each row, in increasing order. Without a representation, row s is
        state s. With one, the rows are its states that can occur, or those that were seen.
      visits: [S, A] how often each pair was played.
      rewards: [S, A] the mean reward that each pair paid, or NaN if it was never played.
      policy: [S] the action in each state, or [S, A] probabilities.
      bias: [S] the bias that the agent planned with. For your own planner it is the field `bias` of
        its state, if it has one of that shape.
      values: [S] the same on the agent's scale, on which rewards lie in [0, 1].
      gain: The optimistic or the sampled gain of the plan being followed.
      classes: [S, A] the classes or clusters that it pooled over.
    """

    def __init__(self, origin: Origin, learner: Learner, plan: Plan, t: int) -> None:
        self._learner, self._world = learner, unwrapped(origin.world)
        self._units = units = traits_of(origin.world).units
        self.label, self.t, self.model = describe(origin.learner).label, t, learner.number
        self.states, self.visits = learner.states, learner.visits
        earned = learner.counts.rewards.precise_value()[learner.rows]
        self.rewards = units.restored(earned / self._samples)
        self.policy = self._by_state(learner.policy)

        state = None if learner.policy is None else learner.state
        bias: Any = getattr(state, "bias", None)
        has_bias = np.shape(bias) == learner.counts.transitions.shape[:1]
        self.values = self._by_state(bias if has_bias else None)
        self.bias = None if self.values is None else units.width * self.values.astype(float)
        self.classes = self._by_state(state.classes if isinstance(state, OptimisticState) else None)
        notes = (plan.notes or {}) if learner.playing else {}
        gain = notes.get("optimistic_gain", notes.get("sampled_gain"))
        self.gain = None if gain is None else float(units.restored(float(gain)))

        kinds = (Optimistic, Plausible), (Sampling, Credible)
        self._set = next(
            (x(learner) for kind, x in kinds if isinstance(learner.planner, kind)), None
        )

    def _by_state(self, table: Any) -> Shaped[np.ndarray, "S ..."] | None:
        return None if table is None else np.asarray(table)[self._learner.rows]

    @property
    def _samples(self) -> Float[np.ndarray, "S A"]:
        """The visits, as a divisor."""
        return np.where(self.visits > 0, self.visits, np.nan)

    def _all_pairs(self) -> Int[np.ndarray, " S*A"]:
        """Every pair, if a table with an entry for each of its next states is not too large."""
        if self.visits.size * len(self.states) > MAX_DENSE:
            raise ValueError(
                f"a table for {self.visits.size:,} pairs and {len(self.states):,} next states "
                f"would have over {MAX_DENSE:,} entries; run.final_state.agent.counts has sparse "
                "rows"
            )
        return np.arange(self.visits.size)

    @cached_property
    def counts(self) -> Int[np.ndarray, "S A S"]:
        """How often each state followed each pair."""
        return self._learner.next_states(self._all_pairs()).reshape(*self.visits.shape, -1)

    @cached_property
    def transitions(self) -> Float[np.ndarray, "S A S"]:
        """The frequency of each next state, or NaN for a pair that was never played."""
        return self.counts / self._samples[..., None]

    @cached_property
    def reward_intervals(self) -> Interval | None:
        """`lower` and `upper` [S, A] for the mean rewards, and NaN where the agent does not plan.

        For an optimistic agent they come from its own confidence set, and for a sampling agent they
        hold the middle 95% of its posterior.
        """
        if self._set is None:
            return None
        ends = np.where(self._learner.existing, self._set.rewards(), np.nan)
        return Interval(*self._units.restored(ends))

    @cached_property
    def transition_intervals(self) -> Interval | None:
        """As `reward_intervals`, but [S, A, S] for the probability of each next state."""
        if self._set is None:
            return None
        ends = self._set.transitions(self._all_pairs(), np.arange(len(self.states)))
        ends = ends.reshape(2, *self.visits.shape, -1)
        return Interval(*np.where(self._learner.existing[..., None], ends, np.nan))

    @cached_property
    def posterior(self) -> Posterior | None:
        """A sampling agent's posterior.

        Its `rewards` [S, A] are a frozen distribution of `scipy.stats`, or None if the agent was
        given them. Its `concentration` [S, A, S] has the parameters of each pair's Dirichlet.
        """
        if not isinstance(self._set, Credible):
            return None
        concentration = self._set.concentration(self._all_pairs()).reshape(*self.visits.shape, -1)
        return Posterior(self._set.of_rewards(self._units), concentration)

    @cached_property
    def _display(self) -> Display:
        return Display(self, self._learner, self._set, self._world)

    def __repr__(self) -> str:
        return self._display.text()

    def _repr_html_(self) -> str:
        return self._display.html()


class LastPlan(NamedTuple):
    """Those of the `Beliefs` that need neither the world nor the agent, as the run stores them."""

    policy: Array
    values: Array
    classes: Array | None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is only policy, values and classes, not {name}: {_NO_ORIGIN}")


def beliefs(run: Any, model: int | str | None = None) -> Any:
    """What a planner or a selector believes at the end of a run.

    Args:
      run: What a plain call of `js.simulate` gave. A run from `jit` or `vmap` does not know its
        world and agent, so it gives only a built-in planner's `policy`, `values` and `classes`.
      model: Which of a selector's models, by index or by name. By default the one in play.

    Returns:
      Its `Beliefs`: counts, estimates, intervals or a posterior, policy, bias and classes.

    Example:
      >>> run = js.simulate(js.envs.river_swim(6), js.agents.ucrl2(), js.key(0), 1000)
      >>> learned = js.agents.beliefs(run)
      >>> learned.policy.shape, learned.counts.shape, int(learned.visits.sum())
      ((6,), (6, 2, 6), 1000)
    """
    state = innermost(getattr(getattr(run, "final_state", None), "agent", None))
    if not isinstance(getattr(state, "plan", None), Plan):
        raise TypeError(
            "beliefs takes a run from js.simulate of a planner, such as an optimistic agent, or of "
            "a selector; for another agent, read run.final_state.agent"
        )
    if (origin := origin_of(run)) is not None and is_concrete(run):
        if Context.of(origin.world, origin.learner, *origin.options).version != origin.code:
            warnings.warn(
                "your code, or a value that it reads, has changed since this run; intervals from a "
                "confidence set of your own will use the new code",
                stacklevel=2,
            )
        t = int(run.final_state.t)
        with precision_of(state.model_counts.transitions):
            learner = learner_of(innermost(origin.fitted), state, t, model)
        return Beliefs(origin, learner, state.plan, t)
    if model is not None or not isinstance(state.planner, OptimisticState | SamplingState):
        raise ValueError(_NO_ORIGIN)
    return LastPlan(state.plan.policy, state.planner.bias, getattr(state.planner, "classes", None))
