import numpy as np
import pytest

import jaxrl_sel as js

# S = 3, A = 2, t = 1e5 and δ = 0.06, so that δ/2SA = 0.005. Each state has one of these counts.
COUNTS = np.array([400, 2500, 40_000])


@pytest.mark.parametrize(
    ("radii", "support", "of_rewards", "in_l1"),
    [
        # sqrt(3.5 ln(2e7) / n) = 7.67068 / √n, and sqrt(7K ln(2e7 / 3) / n) = 10.48754 √(K / n)
        ("section_2", None, [0.383534, 0.153414, 0.0383534], [0.908247, 0.363299, 0.0908247]),
        ("section_2", 2, [0.383534, 0.153414, 0.0383534], [0.741581, 0.296632, 0.0741581]),
        # With x = t²(t + 1) / 0.005 = 2.00002e17, sqrt(ln(2x) / 2n) = 4.50168 / √n, and
        # sqrt(2 ln((2^K - 2) x) / n) is 9.12457 / √n at K = 3 and 9.00336 / √n at K = 2.
        ("remark_4", None, [0.225084, 0.0900336, 0.0225084], [0.456228, 0.182491, 0.0456228]),
        ("remark_4", 2, [0.225084, 0.0900336, 0.0225084], [0.450168, 0.180067, 0.0450168]),
    ],
)
def test_the_papers_radii_by_hand(radii, support, of_rewards, in_l1):
    table = np.zeros((3, 2, 3), int)
    table[:, 0, 0] = COUNTS
    counts = js.Counts.from_dense(table, table.sum(-1) / 4)
    agent = js.agents.ucrl2(radii=radii, support=support)
    bounds = agent.confidence(js.confidence.Estimate.of(counts, 10**5), 0.06)
    # Every step led to state 0, so the best row moves half the L1 radius to state 2.
    moved = bounds.transitions(np.array([0, 0, 1], np.float32))
    np.testing.assert_allclose(bounds.rewards[:, 0] - 0.25, of_rewards, 2e-5)
    np.testing.assert_allclose(2 * moved[:, 0], in_l1, 2e-5)
    np.testing.assert_array_equal([bounds.rewards[:, 1], moved[:, 1]], 1)
