"""The entries of a results file. `docs/results-format.md` describes them."""

from typing import Any

import numpy as np

from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.results import storage
from jaxrl_sel.results.parts import AgentResults, Pool, ResultsData, Shard


def write(results: ResultsData, path: storage.Where) -> None:
    arrays = {"times": results.times, "seeds": results.seeds}
    agents = []
    for i, (label, agent) in enumerate(results.agents.items()):
        arrays |= {f"{i}/{name}": curve for name, curve in agent.curves.items()}
        arrays |= {f"findings/{i}/{name}": table for name, table in agent.findings.items()}
        arrays |= {f"deviations/{i}/{name}": runs for name, runs in agent.deviations.items()}
        arrays |= {f"late_reward/{i}": agent.late_reward, f"late_loss/{i}": agent.late_loss}
        if agent.still_losing is not None:
            arrays[f"still_losing/{i}"] = agent.still_losing
        backends, arrays[f"backends/{i}"] = np.unique(agent.backends, return_inverse=True)
        agents.append(
            {
                "label": label,
                "description": vars(agent.description),
                "curves": list(agent.curves),
                "findings": list(agent.findings),
                "backends": backends,
                "fingerprint": agent.fingerprint,
                "seconds": agent.seconds,
                "compile_seconds": agent.compile_seconds,
                "judged": agent.still_losing is not None,
            }
            | ({"deviations": list(agent.deviations)} if results.pool else {})
        )
    shard = results.shard and results.shard._asdict()
    metadata: dict[str, Any] = {
        "world": results.world,
        "versions": results.versions,
        "shown": results.shown,
    }
    if results.pool:  # a reader of version 1 would take the worlds for seeds
        metadata |= {"format_version": 2, "pool": results.pool._asdict()}
    storage.write(path, arrays, {**metadata, "agents": agents, "shard": shard})


def read(path: storage.Where) -> ResultsData:
    with storage.reading(path) as (arrays, metadata):
        agents = {}
        for i, agent in enumerate(metadata["agents"]):
            description = agent["description"]
            agents[agent["label"]] = AgentResults(
                Description(**{**description, "departures": tuple(description["departures"])}),
                {name: arrays[f"{i}/{name}"] for name in agent["curves"]},
                {name: arrays[f"findings/{i}/{name}"] for name in agent["findings"]},
                arrays[f"late_reward/{i}"],
                arrays[f"late_loss/{i}"],
                np.array(agent["backends"], object)[arrays[f"backends/{i}"]],
                agent["fingerprint"],
                agent["seconds"],
                agent["compile_seconds"],
                arrays[f"still_losing/{i}"] if agent.get("judged") else None,
                {name: arrays[f"deviations/{i}/{name}"] for name in agent.get("deviations", ())},
            )
        if shard := metadata["shard"]:
            shard = Shard(**{**shard, "filled": tuple(shard["filled"])})
        world, versions, shown = metadata["world"], metadata["versions"], metadata["shown"]
        pool = Pool(**metadata["pool"]) if "pool" in metadata else None
        times, seeds = arrays["times"], arrays["seeds"]
        return ResultsData(times, seeds, agents, world, versions, shard, shown, pool)
