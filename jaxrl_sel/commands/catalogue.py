"""The worlds, agents and representations that an experiment file can name."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxrl_sel import agents, envs, equivalence, problems, representations
from jaxrl_sel._util.checks import one_of, whole
from jaxrl_sel.core.world import check_world
from jaxrl_sel.problems import Problem, judged
from jaxrl_sel.sweeping.varying import combinations


def _named(module: ModuleType, names: str) -> dict[str, Callable[..., Any]]:
    return {name: getattr(module, name) for name in names.split()}


WORLDS = {
    **_named(envs, "river_swim ergodic_river_swim two_rooms four_rooms grid_world"),
    **_named(envs, "published_river jump_river_swim six_arms deep_sea three_state two_loops nasty"),
    **_named(envs, "access_control forest inventory admission_control"),
    **_named(envs, "ladder needle garnet tabular pomdp read from_gymnasium from_gymnax"),
    **_named(problems, "feature_selection markov_order discretisation load_unload fishery lock"),
    **_named(problems, "hilltop"),
}
AGENTS = {
    **_named(agents, "tight_ucrl ucrl2 c_ucrl2 optimistic_sampling psrl"),
    **_named(agents, "kl_ucrl ucrl2b ucrl3 imed_rl q_learning actor_critic"),
    **_named(agents, "select blb on uniform optimal"),
}
MODELS = {
    **_named(representations, "constant identity lookup features grid bins action reward"),
    **_named(representations, "window automaton product orders subsets resolutions"),
}

_KINDS = {"world": WORLDS, "agent": AGENTS, "model": MODELS}

# Parameters that an entry cannot set: they come from the world, or TOML cannot express them.
_HIDDEN = ("env", "n_observations", "name", "f")


class Catalogue:
    """Builds what the entries of an experiment file name. Paths are relative to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def variants(self, kind: str, entry: Any) -> list[tuple[Any, dict[str, Any]]]:
        """An entry for each combination of the lists in this one, with the values chosen."""
        factory, options = self._choose(kind, entry)
        bases = self.variants("agent", options["base"]) if "base" in options else [(None, {})]
        return [
            (_as_table(entry) | chosen | ({"base": base} if inner else {}), chosen | inner)
            for chosen in combinations(factory, options)
            for base, inner in bases
        ]

    def problem(self, entry: Any, models: Any = None, gain: Any = None) -> Problem:
        """The world that `entry` names, with the `models` named, or else any that come with it."""
        factory, options = self._choose("world", entry)
        if "path" in options:
            options["path"] = self.folder / str(options["path"])
        check_world(world := _call(factory, options, {}))
        problem = world if isinstance(world, Problem) else Problem(world, (), world.gain, ())
        if models is None and gain is None:
            return problem
        return judged.problem(
            problem.env, problem.models if models is None else self._models(models, problem), gain
        )

    def agent(self, entry: Any, problem: Problem) -> Any:
        """The agent that `entry` names, for the world of `problem`. The caller labels it."""
        factory, options = self._choose("agent", entry)
        for name, make in (("base", self.agent), ("model", self._model), ("models", self._models)):
            if name in options:
                options[name] = make(options[name], problem)
        for name in ("classes", "profiles"):
            if isinstance(known := options.get(name), bool):
                options[name] = getattr(equivalence.of(problem.env), name) if known else None
        candidates = {"models": problem.models} if problem.models else {}
        return _call(factory, options, {"env": problem.env, **candidates})

    def _model(self, entry: Any, problem: Problem) -> Any:
        if isinstance(entry, int):
            if not problem.models:
                raise ValueError(
                    f"this world has no numbered models; name one of {', '.join(MODELS)}"
                )
            return problem.models[whole("model", entry, 0, len(problem.models) - 1)]
        factory, options = self._choose("model", entry)
        if isinstance(options.get("of"), dict | str):
            options["of"] = self._model(options["of"], problem)
        if "models" in options:
            return factory(*self._models(options["models"], problem))
        spec, context = problem.spec, {}
        if spec.capacity:
            context = {"n_observations": spec.capacity, "of": spec.capacity}
        return _call(factory, options, {"n_actions": spec.n_actions, **context})

    def _models(self, entries: Any, problem: Problem) -> list[Any]:
        """The models that `entries` name, of which some may be whole families."""
        return [one for entry in as_list(entries) for one in as_list(self._model(entry, problem))]

    def _choose(self, kind: str, entry: Any) -> tuple[Callable, dict]:
        """The factory and the options of an entry, which is a name or a table with a name."""
        factories, options, ignored = _KINDS[kind], _as_table(entry), ["label"] * (kind == "agent")
        if "name" not in options:
            for key in options:
                one_of(
                    f"{kind} key", key, {"name", *ignored}.union(*map(_options, factories.values()))
                )
            raise ValueError(f"the {kind} has no name; choose from {', '.join(factories)}")
        name = options.pop("name")
        factory = (
            self._imported(name) if ":" in str(name) else factories[one_of(kind, name, factories)]
        )
        known = _options(factory)
        if not any(option.kind == option.VAR_KEYWORD for option in known.values()):
            for key in options:
                one_of(f"{name} option", key, [*known, *ignored])
        return factory, {key: value for key, value in options.items() if key not in ignored}

    def _imported(self, name: str) -> Callable:
        """A user's `module:function`. Its module is looked for beside the file first."""
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or ".py:" in name:
            raise ValueError(f"{name!r} must have the form module:function, with no .py or folder")
        module, _, function = name.partition(":")
        if (folder := str(self.folder.resolve())) not in sys.path:
            sys.path.insert(0, folder)
        try:
            found = importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ValueError(f"{name}: {error}, beside this file or installed") from error
        functions = {key: value for key, value in vars(found).items() if callable(value)}
        return functions[one_of(f"function of {module}", function, functions)]


def _as_table(entry: Any) -> dict[str, Any]:
    return dict(entry) if isinstance(entry, dict) else {"name": entry}


def as_list(entries: Any) -> list[Any]:
    return entries if isinstance(entries, list) else [entries]


def _options(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(factory).parameters
    return {name: parameter for name, parameter in parameters.items() if name not in _HIDDEN}


def _call(factory: Callable[..., Any], options: dict[str, Any], context: dict[str, Any]) -> Any:
    """Call `factory` with its `options`, and with the entries of `context` that it takes."""
    parameters = inspect.signature(factory).parameters
    arguments = {name: value for name, value in context.items() if name in parameters} | options
    for name, parameter in parameters.items():
        starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and name not in arguments and not starred:
            raise ValueError(f"{factory.__name__} needs the option {name!r}")
    return factory(**arguments)


def listing() -> Iterator[str]:
    """The lines of `jaxrl-sel list`."""
    for kind, factories in _KINDS.items():
        yield f"{kind.title()}s:"
        for name, factory in factories.items():
            yield f"  {name:20}{(factory.__doc__ or '').splitlines()[0]}"
            if options := _options(factory):
                yield " " * 22 + ", ".join(map(_with_default, options.values()))


def _with_default(option: inspect.Parameter) -> str:
    if option.default is option.empty or option.default is None:
        return option.name
    return f"{option.name} = " + repr(option.default).lower().replace("'", '"')
