"""Each option of an agent is used or refused, and its description says what runs."""

import functools

import jax
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxrl_sel as js
from jaxrl_sel.confidence import laplace
from jaxrl_sel.engine.adapter import as_agent, check_coverage

agents = js.agents
RIVER = js.envs.river_swim(6)
MODELS = [js.representations.constant(), js.representations.identity(6)]


def scaled(estimate, delta, scale):
    return laplace(estimate, delta * scale)


@js.core.pytree
class Scaled:
    scale: float

    def __call__(self, estimate, delta):
        return scaled(estimate, delta, self.scale)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: agents.ucrl2(as_published=True), "as_published changes only the replan test"),
        (lambda: agents.ucrl2(epsilon=1.0), "only the replan test uses it"),
        (lambda: agents.c_ucrl2(epsilon=0, as_published=True), "only the replan test uses it"),
        (lambda: agents.tight_ucrl(epsilon=2), "only the replan test uses it"),
        (lambda: agents.blb(MODELS, 0.1, base=agents.psrl()), "delta would go unused"),
        (lambda: agents.optimistic(laplace, stopping=[]), "at least one maker of a stop rule"),
        (lambda: agents.optimistic(laplace, stopping="replan"), "at least one maker"),
        (lambda: agents.optimistic(laplace, pooling=np.zeros((6, 2))), "cannot be called"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_coverage_is_refused_if_no_agent_records_it():
    others = [
        agents.psrl(),
        agents.on(MODELS[1], agents.ucrl2()),
        agents.after(5, agents.uniform()),
    ]
    with pytest.raises(ValueError, match="coverage is recorded only by optimistic agents"):
        js.sweep(RIVER, others, 10, 1, coverage=True)
    with pytest.raises(ValueError, match="coverage is recorded only by optimistic agents"):
        js.simulate(RIVER, others[0], js.key(0), 10, coverage=True)
    check_coverage([*others, agents.after(5, agents.ucrl2())])


@pytest.mark.parametrize(
    "make",
    [
        *(agents.ucrl2, agents.c_ucrl2, agents.tight_ucrl, agents.kl_ucrl, agents.ucrl2b),
        *(agents.ucrl3, agents.psrl, agents.optimistic_sampling),
        functools.partial(agents.psrl, "flat"),
        functools.partial(agents.optimistic, laplace),
    ],
)
def test_known_rewards_shows_in_the_label(make):
    assert "known rewards" in make(known_rewards=np.True_).describe().label
    assert "known rewards" not in make().describe().label


@pytest.mark.parametrize(
    ("confidence", "name", "text"),
    [
        (Partial(scaled, scale=0.1), "scaled", "scaled(scale=0.1)"),
        (functools.partial(scaled, scale=0.1), "scaled", "scaled(scale=0.1)"),
        (Partial(functools.partial(scaled, scale=0.1)), "scaled", "scaled(scale=0.1)"),
        (Scaled(0.1), "Scaled", "Scaled(scale=0.1)"),
    ],
)
def test_a_set_is_described_by_its_name_and_numbers(confidence, name, text):
    about = agents.optimistic(confidence).describe()
    assert (about.label, about.settings["confidence"]) == (f"optimistic ({name})", text)


def test_the_other_parts_are_described_too():
    rules = [agents.pair_doubling, Partial(agents.replan_test, epsilon=2.0)]
    agent = agents.optimistic(laplace, unpooled=js.confidence.Tight(), stopping=rules)
    settings = agent.describe().settings
    assert settings["stopping"] == "pair_doubling or replan_test(epsilon=2.0)"
    assert settings["unpooled"] == "Tight"
    assert not {"stopping", "unpooled"} & agents.optimistic(laplace).describe().settings.keys()


def test_blb_claims_its_proof_only_for_the_default_f_and_base():
    def proof(**options):
        return agents.blb(MODELS, as_published=True, **options).describe().proof

    assert proof()
    assert proof(base=agents.ucrl2(radii="jaksch"))
    assert not proof(f=lambda t: 0)
    assert not proof(base=agents.ucrl2(radii="jaksch", support=1))
    assert not proof(base=agents.ucrl2(0.5, radii="jaksch"))


def test_blb_describes_its_base_as_it_is():
    settings = (
        agents.blb(MODELS, 0.1, base=agents.ucrl2(0.5), as_published=True).describe().settings
    )
    assert (settings["delta"], settings["base_delta"]) == (0.1, 0.5)
    assert "Laplace" not in str(agents.blb(MODELS, base=agents.psrl()).describe())


@js.core.pytree
class NotingDelta(js.core.StepBudget):
    delta: float


def test_as_published_a_base_plans_at_a_share_of_its_own_delta():
    base = agents.optimistic(laplace, 0.5, stopping=[lambda outlook: NotingDelta(1, outlook.delta)])
    agent = as_agent(agents.blb(MODELS, 1e-6, base=base, as_published=True), RIVER)

    @jax.jit
    def first_delta(key, zero):
        return agent.plan(agent.init(RIVER.spec, zero, key), key, zero).plan.rules[0].delta

    share = 1 / (2 - 1.5 * 2 ** (2 / 3) + 4)  # equation (1), for two models in the first stage
    assert first_delta(js.key(0), 0) == pytest.approx(0.5 * share)
