"""Two worlds from operations research, in which the actions depend on the state."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from jaxrl_sel._util.checks import check_entries, non_negative, numbers, whole
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld, check_world_size
from jaxrl_sel.envs.inputs import distributions
from jaxrl_sel.envs.tables import tabular
from jaxrl_sel.exact.table import sparse_rows


def inventory(
    capacity: int = 8,
    demand: float | ArrayLike = 3.0,
    *,
    price: float = 8.0,
    unit_cost: float = 2.0,
    order_cost: float = 4.0,
    holding_cost: float = 1.0,
    noise: str = "none",
    noise_scale: float | None = None,
) -> FiniteWorld:
    """Makes a warehouse that orders one product each period, and loses the sales it cannot meet.

    State s is the stock, which starts at 0. Action a orders that many units, and is available if
    s + a ≤ `capacity`. They arrive at once. A random demand D then takes min(D, s + a) of them, and
    the period pays

        price · min(D, s + a) - order_cost · [a > 0] - unit_cost · a - holding_cost · (s + a)

    Args:
      capacity: the most units in stock, S - 1.
      demand: the mean of a Poisson demand, or the probabilities of a demand of 0, 1, 2 and so on.
      price: the revenue from each unit sold.
      unit_cost: the cost of each unit ordered.
      order_cost: the fixed cost of any order.
      holding_cost: the cost of each unit in stock once the order has arrived.
      noise: "none", or "gaussian" or "bernoulli" for further noise on rewards, as in `tabular`.
      noise_scale: the standard deviation of Gaussian noise.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.inventory(3, demand=[0.25, 0.5, 0.25])
      >>> print(f"{env.gain:.3f}", js.solve(env).policy)  # fill up once the stock is gone
      2.205 [3 0 0 0]
    """
    size = whole("capacity", capacity, 1, MAX_STATES - 1) + 1
    check_world_size(size, size, size)
    costs = _checked(
        price=price, unit_cost=unit_cost, order_cost=order_cost, holding_cost=holding_cost
    )
    exactly, at_least, parameters = _demand(demand, size)
    stock, order, left = np.indices((size,) * 3, sparse=True)
    sales = stock + order - left
    index = np.clip(sales, 0, size - 1)
    P = np.where(left > 0, exactly[index], at_least[index]) * (sales >= 0)
    spent = order_cost * (order > 0) + unit_cost * order + holding_cost * (stock + order)
    world = tabular(
        P,
        (price * sales - spent) * (P > 0),
        noise=noise,
        noise_scale=noise_scale,
        available=(stock + order < size)[..., 0],
    )
    return _named(world, f"inventory-{size - 1}", parameters | costs)


def _demand(demand: ArrayLike, size: int) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    """[size] the probabilities of a demand of exactly k and of at least k, and its mean by name."""
    k = np.arange(size)
    if np.ndim(demand) == 0:
        mean = non_negative("demand", demand)
        exactly = np.exp(special.xlogy(k, mean) - mean - special.gammaln(k + 1))
        return exactly, np.append(1, special.pdtrc(k[:-1], mean)), {"demand": mean}
    if (table := numbers("demand", demand)).ndim != 1 or not table.size:
        raise ValueError("demand must be a mean, or a list of the probabilities of 0, 1, 2, ...")
    exactly = np.pad(distributions("demand", table).toarray()[0], (0, size))
    mean = float(exactly @ np.arange(len(exactly)))
    return exactly[:size], exactly[::-1].cumsum()[::-1][:size], {"demand": mean}


def admission_control(
    capacity: int = 5,
    arrivals: ArrayLike = (1.0, 1.0),
    fees: ArrayLike = (6.0, 2.0),
    *,
    service: float = 1.5,
    holding_cost: float = 0.2,
    noise: str = "none",
    noise_scale: float | None = None,
) -> FiniteWorld:
    """Makes a queue with one server, which admits or rejects each customer of C classes.

    Customers of each class arrive as a Poisson process, and service times are exponential. The
    queue is uniformised: each step is one event, an arrival or the end of a service, drawn in
    proportion to its rate. If the queue is empty, the end of a service changes nothing.

    State n·(C + 1) + c has n customers in the queue and one of class c at the door, or nobody there
    if c = C. Action 0 rejects that customer, or waits. Action 1 admits them, and is available if
    there is a customer and room. A step pays the fee of a customer admitted, less `holding_cost`
    for each customer then in the queue. The queue starts empty.

    Args:
      capacity: the most customers in the queue, with the one being served.
      arrivals: the rate at which each class arrives.
      fees: what a customer of each class pays on admission.
      service: the rate of service.
      holding_cost: the cost of one customer in the queue for one step.
      noise: "none", "gaussian" or "bernoulli", as in `tabular`.
      noise_scale: the standard deviation of Gaussian noise.

    Returns:
      The solved world.

    Example:
      >>> policy = js.solve(js.envs.admission_control(5)).policy
      >>> policy[0::3].tolist(), policy[1::3].tolist()  # by queue length, for each class
      ([1, 1, 1, 1, 1, 0], [1, 0, 0, 0, 0, 0])
    """
    capacity = whole("capacity", capacity, 1, MAX_STATES)
    rates, paid = numbers("arrivals", arrivals), numbers("fees", fees)
    if rates.ndim != 1 or not rates.size or paid.shape != rates.shape:
        raise ValueError("arrivals and fees must be lists of equal length, with one for each class")
    check_entries("arrivals", rates, (rates > 0) & (rates < np.inf), "a positive rate")
    check_entries("fees", paid, np.isfinite(paid), "finite")
    parameters = _checked(service=service, holding_cost=holding_cost)
    if not service:
        raise ValueError("service is 0; it must be a positive rate")

    # The last state, a full queue after the end of a service, cannot occur and is left out.
    n_events = len(rates) + 1
    n_states = (capacity + 1) * n_events - 1
    check_world_size(n_states, 2, n_events)
    length, at_door = divmod(np.arange(n_states), n_events)
    available = np.stack([length >= 0, (length < capacity) & (at_door < len(rates))], 1)
    admitted = available * np.arange(2)
    queue, events = length[:, None] + admitted, np.arange(n_events)
    successors = np.maximum(queue[..., None] - (events == len(rates)), 0) * n_events + events
    P = sparse_rows(successors, np.append(rates, service) / (rates.sum() + service))
    R = np.append(paid, 0)[at_door, None] * admitted - holding_cost * queue
    world = tabular(P, R, len(rates), noise, noise_scale=noise_scale, available=available)
    return _named(world, f"admission control-{capacity}", parameters)


def _checked(**settings: float) -> dict[str, float]:
    return {name: non_negative(name, value) for name, value in settings.items()}


def _named(world: FiniteWorld, name: str, parameters: Mapping[str, float]) -> FiniteWorld:
    stored = {key: np.float64(value) for key, value in parameters.items()}
    return dataclasses.replace(world, name=name, parameters=stored)
