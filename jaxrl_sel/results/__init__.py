"""Statistics, storage and plots of a sweep."""

from jaxrl_sel.results.data import AgentResults, Results, load
from jaxrl_sel.results.statistics import Row
from jaxrl_sel.results.summary import Summary

__all__ = ["AgentResults", "Results", "Row", "Summary", "load"]
