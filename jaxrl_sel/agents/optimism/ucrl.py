"""The former home of `ucrl2`, from which `blb` imports it."""

from jaxrl_sel.agents.optimism.ucrl2 import ucrl2 as ucrl2
