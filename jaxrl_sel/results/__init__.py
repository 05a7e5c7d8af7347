"""The results of sweeps: their statistics, tables, plots and files."""

from jaxrl_sel.results.merging import merge
from jaxrl_sel.results.parts import AgentResults, Policy
from jaxrl_sel.results.results import Results, load
from jaxrl_sel.results.statistics import Row
from jaxrl_sel.results.study import Study
from jaxrl_sel.results.summary import Summary

__all__ = ["AgentResults", "Policy", "Results", "Row", "Study", "Summary", "load", "merge"]
