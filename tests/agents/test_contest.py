import jax
import numpy as np
import pytest

from jaxrl_sel.agents.selection.contest import BEST, FAVOURITE, HOPEFUL, Contest

LATE = 10**9  # when the allowance has fallen to 400 steps' worth of reward
CREDIT = 777


def scored(contest, model, steps, reward, gain=0.0, stage=10_000, tested=False):
    figures = np.float32([steps, reward, gain, stage])
    return jax.jit(Contest.scored)(contest, np.int32(model), *figures, tested)


def next_turn(contest, t=LATE, n_pairs=(2, 2, 2)):
    """The contest, and the turn's role, model and length. The evidence favours model 2."""
    contest, model, length = jax.jit(Contest.next_turn)(
        contest, np.int32(2), np.float32(CREDIT), np.int32(n_pairs), np.int32(t)
    )
    return contest, (int(contest.role), int(model), round(float(length)))


def with_records(steps, rates, role=BEST):
    """A contest that is on, after one turn for each model."""
    contest = Contest.first(3)
    for model, (n, rate) in enumerate(zip(steps, rates, strict=True)):
        contest = scored(contest, model, n, n * rate)
    return contest.in_new_stage(np.float32([99, 99, 99]))._replace(role=np.int32(role))


def test_a_record_weighs_a_turn_against_a_quarter_of_the_steps_before():
    contest = scored(scored(Contest.first(3), 1, 400, 200), 1, 300, 270)
    np.testing.assert_array_equal(contest.steps, [0, 700, 0])
    np.testing.assert_array_equal(contest.reward, [0, 470, 0])
    np.testing.assert_allclose(contest.recent, [0, (100 * 0.5 + 270) / 400, 0], 1e-6)


def test_the_best_record_allows_for_its_error():
    # After 100 steps, the error of a rate near 0.6 is about 0.16. After 1e4, that of 0.5 is 0.014.
    assert with_records([10**4, 100, 0], [0.5, 0.63, 0]).champion == 0
    assert with_records([10**4, 100, 0], [0.5, 0.67, 0]).champion == 1


@pytest.mark.parametrize(("tested", "excusable"), [(False, 875), (True, 8750)])
def test_doubt_begins_once_a_stages_turns_fall_too_far_short(tested, excusable):
    # 1500 × 0.25 + 10 √(0.25 × 1e4) = 875, and a tested model's shortfall counts for a tenth.
    def short_by(contest, model, shortfall):
        return scored(contest, model, 40_000, 10_000 - shortfall, 0.25, 10_000, tested)

    nearly = short_by(short_by(Contest.first(3), 0, excusable - 100), 1, 99)
    assert not nearly.doubt
    assert short_by(nearly, 0, 2).doubt
    assert not short_by(nearly.in_new_stage(np.zeros(3, np.float32)), 0, excusable - 1).doubt


@pytest.mark.parametrize(("evidence", "doubt"), [([51, 51, 51], True), ([999, 49, 999], False)])
def test_doubt_begins_once_every_model_is_refuted(evidence, doubt):
    assert Contest.first(3).in_new_stage(np.float32(evidence)).doubt == doubt


def test_doubt_never_ends():
    contest = with_records([100] * 3, [0.5] * 3).in_new_stage(np.zeros(3, np.float32))
    assert scored(contest, 0, 1000, 1000, gain=0.5).doubt


def test_without_doubt_the_favourite_plays_for_all_its_credit():
    contest = with_records([1000] * 3, [0.9, 0.8, 0], FAVOURITE)._replace(doubt=np.False_)
    for _ in range(3):
        contest, turn = next_turn(scored(contest, 2, CREDIT, 0))
        assert turn == (FAVOURITE, 2, CREDIT)


def test_challengers_take_turns_with_the_best_until_they_have_lost_their_allowances():
    # Model 0 always earns 0.5 a step. In steps of that, the favourite may lose 100 in a stage, and
    # the hopeful models 300. A turn is no longer than what is left, but has at least 128 steps.
    contest = with_records([10_000, 1000, 10_000], [0.5, 0.4, 0.1])
    script = [
        ((HOPEFUL, 1, 300), 100),  # loses 100
        ((FAVOURITE, 2, 128), 34),  # loses 60
        ((BEST, 0, 10_000), 5000),
        ((HOPEFUL, 1, 200), 50),  # has lost 200
        ((FAVOURITE, 2, 128), 34),  # has lost 120, and is out
        ((BEST, 0, 20_000), 10_000),
        ((HOPEFUL, 1, 128), 4),  # has lost 320, and is out
        ((BEST, 0, 40_000), 20_000),
        ((BEST, 0, 80_000), 40_000),
    ]
    for expected, reward in script:
        contest, turn = next_turn(contest)
        assert turn == expected
        contest = scored(contest, *turn[1:], reward)
    np.testing.assert_allclose(contest.lost, [60, 160, 0])
    assert next_turn(contest.in_new_stage(np.zeros(3, np.float32)))[1] == (HOPEFUL, 1, 300)


@pytest.mark.parametrize(("t", "allowance"), [(10**5, 20_400), (10**6, 600)])
def test_the_allowance_is_larger_early_on(t, allowance):
    steps, rates = [10**6, 10**5, 10**5], [0.5, 0.495, 0.1]
    hopeful, favourite = (next_turn(with_records(steps, rates, r), t)[1] for r in (BEST, HOPEFUL))
    assert hopeful == (HOPEFUL, 1, allowance * 3 / 4)
    assert favourite == (FAVOURITE, 2, allowance / 4)


@pytest.mark.parametrize(
    ("rate", "n_pairs", "role"),
    [(0.41, 2, FAVOURITE), (0.42, 2, HOPEFUL), (0.2, 11, FAVOURITE), (0.2, 12, HOPEFUL)],
)
def test_a_model_is_hopeful_if_noise_and_learning_could_explain_its_record(rate, n_pairs, role):
    # After 1e4 steps, noise explains 0.05 √rate, and each pair 0.025 more. The best record is 0.5.
    contest = with_records([10**6, 10**4, 10**6], [0.5, rate, 0.1])
    assert next_turn(contest, n_pairs=(2, n_pairs, 2))[1][0] == role


@pytest.mark.parametrize(
    ("steps", "rates", "model"),
    [([200, 1000], [0.1, 0.4], 1), ([200, 1000], [0.1, 0.45], 2), ([2000, 1000], [0.5, 0.5], 2)],
)
def test_the_hopeful_model_that_has_cost_least_goes_first(steps, rates, model):
    contest = with_records([10**6, *steps], [0.5, *rates])
    assert next_turn(contest)[1][:2] == (HOPEFUL, model)
