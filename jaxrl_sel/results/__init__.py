"""The results of sweeps: their statistics, tables, plots and files."""

from jaxrl_sel.results.merging import merge
from jaxrl_sel.results.parts import AgentResults, Policy, Pool
from jaxrl_sel.results.results import Results, load
from jaxrl_sel.results.statistics import Row
from jaxrl_sel.results.study import Study
from jaxrl_sel.results.summary import Summary

__all__ = ["AgentResults", "Policy", "Pool", "Results", "Row", "Study", "Summary", "load", "merge"]
