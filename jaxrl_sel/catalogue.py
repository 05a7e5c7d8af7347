"""The worlds, agents and representations that an experiment file can name."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jaxrl_sel import agents, envs, equivalence, problems, representations
from jaxrl_sel.core.checks import one_of, whole
from jaxrl_sel.problems import Problem, judged

Factories = Mapping[str, Callable[..., Any]]


def _named(module: Any, names: str) -> dict[str, Callable[..., Any]]:
    return {name: getattr(module, name) for name in names.split()}


WORLDS = {
    **_named(envs, "river_swim ergodic_river_swim two_rooms four_rooms grid_world"),
    **_named(envs, "ladder needle garnet tabular pomdp"),
    **_named(problems, "feature_selection markov_order discretisation load_unload fishery lock"),
    **_named(problems, "hilltop"),
}
AGENTS = {
    **_named(agents, "tight_ucrl ucrl2 c_ucrl2 optimistic_sampling psrl"),
    **_named(agents, "select blb on uniform optimal"),
}
MODELS = {
    **_named(representations, "constant identity lookup features grid bins action reward"),
    **_named(representations, "window automaton product orders subsets resolutions"),
}

# Taken from the world, or beyond what TOML can say.
_HIDDEN = ("env", "n_observations", "name", "f")


def make_problem(entry: Any, models: Any = None, gain: Any = None) -> Problem:
    """The world that `entry` names, with the `models` named, or else its own if it has any."""
    factory, options = _choose("world", entry, WORLDS)
    made = _call(factory, options, {})
    own = made if isinstance(made, Problem) else Problem(made, (), made.gain, ())
    if models is None and gain is None:
        return own
    return judged.problem(
        own.env, own.models if models is None else _make_models(models, own), gain
    )


def make_agent(entry: Any, problem: Problem) -> Any:
    """The agent that `entry` names, for the world of `problem`. Its label is left to the caller."""
    factory, options = _choose("agent", entry, AGENTS, "label")
    if "base" in options:
        options["base"] = make_agent(options["base"], problem)
    if "model" in options:
        options["model"] = _make_model(options["model"], problem)
    if "models" in options:
        options["models"] = _make_models(options["models"], problem)
    for name in ("classes", "profiles"):
        if isinstance(told := options.get(name), bool):
            options[name] = getattr(equivalence.of(problem.env), name) if told else None
    candidates = {"models": problem.models} if problem.models else {}
    return _call(factory, options, {"env": problem.env, **candidates})


def _make_model(entry: Any, problem: Problem) -> Any:
    if isinstance(entry, int):
        if not problem.models:
            raise ValueError(f"this world has no numbered models; name one of {', '.join(MODELS)}")
        return problem.models[whole("model", entry, 0, len(problem.models) - 1)]
    factory, options = _choose("model", entry, MODELS)
    if isinstance(options.get("of"), dict | str):
        options["of"] = _make_model(options["of"], problem)
    if "models" in options:
        return factory(*_make_models(options["models"], problem))
    spec, context = problem.spec, {}
    if spec.capacity:
        context = {"n_observations": spec.capacity, "of": spec.capacity}
    return _call(factory, options, {"n_actions": spec.n_actions, **context})


def _make_models(entries: Any, problem: Problem) -> list[Any]:
    """The models that `entries` name, of which some may be whole families."""
    return [model for entry in as_list(entries) for model in as_list(_make_model(entry, problem))]


def as_list(entries: Any) -> list[Any]:
    return entries if isinstance(entries, list) else [entries]


def _choose(kind: str, entry: Any, factories: Factories, *ignored: str) -> tuple[Callable, dict]:
    """The factory and the options of an entry, which is a name or a table with a name."""
    options = dict(entry) if isinstance(entry, dict) else {"name": entry}
    if "name" not in options:
        for key in options:
            one_of(f"{kind} key", key, {"name", *ignored}.union(*map(_options, factories.values())))
        raise ValueError(f"the {kind} has no name; choose from {', '.join(factories)}")
    name = one_of(kind, options.pop("name"), factories)
    for key in options:
        one_of(f"{name} option", key, [*_options(factories[name]), *ignored])
    return factories[name], {key: value for key, value in options.items() if key not in ignored}


def _options(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(factory).parameters
    return {name: parameter for name, parameter in parameters.items() if name not in _HIDDEN}


def _call(factory: Callable[..., Any], options: dict[str, Any], context: dict[str, Any]) -> Any:
    parameters = inspect.signature(factory).parameters
    arguments = {name: value for name, value in context.items() if name in parameters} | options
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise ValueError(f"{factory.__name__} needs the option {name!r}")
    return factory(**arguments)


def listing() -> Iterator[str]:
    """The lines of `jaxrl-sel list`."""
    for heading, factories in (("Worlds", WORLDS), ("Agents", AGENTS), ("Models", MODELS)):
        yield f"{heading}:"
        for name, factory in factories.items():
            yield f"  {name:20}{(factory.__doc__ or '').splitlines()[0]}"
            if options := _options(factory):
                yield " " * 22 + ", ".join(map(_with_default, options.values()))


def _with_default(option: inspect.Parameter) -> str:
    if option.default is option.empty or option.default is None:
        return option.name
    return f"{option.name} = " + repr(option.default).lower().replace("'", '"')
