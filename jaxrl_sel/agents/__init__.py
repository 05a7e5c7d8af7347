"""Learners. Each factory returns a pytree to hand to `simulate` or `sweep`."""

from jaxrl_sel.agents.fixed import follow, optimal, uniform
from jaxrl_sel.agents.imed import imed_rl
from jaxrl_sel.agents.inspection.beliefs import Beliefs, beliefs
from jaxrl_sel.agents.inspection.episode_log import log_episodes
from jaxrl_sel.agents.inspection.episodes import Episodes, episodes
from jaxrl_sel.agents.model_free.actor_critic import actor_critic
from jaxrl_sel.agents.model_free.q_learning import q_learning
from jaxrl_sel.agents.optimism.c_ucrl2 import c_ucrl2
from jaxrl_sel.agents.optimism.kl_ucrl import kl_ucrl
from jaxrl_sel.agents.optimism.planner import optimistic
from jaxrl_sel.agents.optimism.stopping import Outlook, class_doubling, pair_doubling, replan_test
from jaxrl_sel.agents.optimism.tight_ucrl import tight_ucrl
from jaxrl_sel.agents.optimism.ucrl2 import ucrl2
from jaxrl_sel.agents.optimism.ucrl2b import ucrl2b
from jaxrl_sel.agents.optimism.ucrl3 import ucrl3
from jaxrl_sel.agents.prefix import after
from jaxrl_sel.agents.sampling import optimistic_sampling, psrl
from jaxrl_sel.agents.selection.blb import blb
from jaxrl_sel.agents.selection.blb_stages import blb_bound, blb_regret_bound
from jaxrl_sel.agents.selection.on import on
from jaxrl_sel.agents.selection.select import select

__all__ = [
    "Beliefs",
    "Episodes",
    "Outlook",
    "actor_critic",
    "after",
    "beliefs",
    "blb",
    "blb_bound",
    "blb_regret_bound",
    "c_ucrl2",
    "class_doubling",
    "episodes",
    "follow",
    "imed_rl",
    "kl_ucrl",
    "log_episodes",
    "on",
    "optimal",
    "optimistic",
    "optimistic_sampling",
    "pair_doubling",
    "psrl",
    "q_learning",
    "replan_test",
    "select",
    "tight_ucrl",
    "ucrl2",
    "ucrl2b",
    "ucrl3",
    "uniform",
]
