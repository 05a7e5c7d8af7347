"""The inventory and the queue, against linear programs written from their descriptions."""

import numpy as np
import pytest
from scipy import optimize, stats

import jaxrl_sel as js
from jaxrl_sel.envs.operations import admission_control, inventory


def best_gain(pairs):
    """max Σ x r over occupancy measures x, for `pairs` of (state, reward, {next state: p})."""
    states = sorted({state for state, _, _ in pairs})
    balance = [[(s == y) - ahead.get(y, 0) for s, _, ahead in pairs] for y in states]
    sums = [0] * len(states) + [1]
    costs = [-reward for _, reward, _ in pairs]
    return -optimize.linprog(costs, A_eq=[*balance, [1] * len(pairs)], b_eq=sums).fun


@pytest.mark.parametrize(
    ("capacity", "demand", "order_cost"),
    [(3, [0.25, 0.5, 0.25], 4), (8, 3.0, 4), (12, 2.5, 9), (2, [0.1, 0, 0, 0.4, 0.5], 0)],
)
def test_inventory(capacity, demand, order_cost):
    chances = stats.poisson.pmf(range(80), demand) if np.ndim(demand) == 0 else demand
    pairs = []
    for stock in range(capacity + 1):
        for order in range(capacity - stock + 1):
            reward, ahead = -order_cost * (order > 0) - 2 * order - (stock + order), {}
            for wanted, chance in enumerate(chances):
                left = max(stock + order - wanted, 0)
                ahead[left] = ahead.get(left, 0) + chance
                reward += chance * 8 * (stock + order - left)
            pairs.append((stock, reward, ahead))
    env = inventory(capacity, demand, order_cost=order_cost, noise="gaussian", noise_scale=2)
    assert env.gain == pytest.approx(best_gain(pairs), abs=1e-6)
    assert env.available.sum() == len(pairs)
    assert (env.noise_scale == 2).all()


@pytest.mark.parametrize(
    ("capacity", "arrivals", "fees"),
    [(5, (1, 1), (6, 2)), (1, [2], [1]), (7, (1, 2, 3), (9, 3, 1))],
)
def test_admission_control(capacity, arrivals, fees):
    total, pairs, nobody = sum(arrivals) + 1.5, [], len(arrivals)
    for length in range(capacity + 1):
        for at_door in range(nobody + 1):
            for admit in range(1 + (at_door != nobody and length < capacity)):
                ahead = {(length + admit, c): rate / total for c, rate in enumerate(arrivals)}
                ahead[max(length + admit - 1, 0), nobody] = 1.5 / total
                reward = (fees[at_door] if admit else 0) - 0.2 * (length + admit)
                pairs.append(((length, at_door), reward, ahead))
    env = admission_control(capacity, arrivals, fees)
    assert env.gain == pytest.approx(best_gain(pairs), abs=1e-6)
    assert env.available.sum() == len(pairs) - 1  # a queue is never full after a service
    assert np.isfinite(js.diameter(env))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: inventory(1000), "the limit is"),
        (lambda: inventory(demand=[0.5, 0.4]), "demand sums to 0.9"),
        (lambda: inventory(price=-1), "price is -1"),
        (lambda: admission_control(fees=[1]), "equal length"),
        (lambda: admission_control(arrivals=[1, 0]), r"arrivals\[1\] is 0"),
        (lambda: admission_control(service=0), "service is 0"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
