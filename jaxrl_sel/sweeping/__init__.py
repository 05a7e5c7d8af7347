"""Runs many seeds of many agents: `sweep`, `study`, `rank` and `vary`.

A call in `sweeps` checks its arguments, and `running` makes a `Job` for each agent in each world.
`job_groups` compiles the jobs and runs their seeds in batches, while `resume` saves them.
"""
