"""Lets the challenge hear how audits and assertions were called, so that it can call them again."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Call:
    """A call that returned, with every argument under its name."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any]

    def again(self, **changed: object) -> Any:
        return self.function(**{**self.arguments, **changed})


Watcher: TypeAlias = Callable[[Call, object], None]
_watchers: list[Watcher] = []


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def replayable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For an audit of `models` and `data`, or the check of a rule on a `result`."""

    @wraps(function)
    def watched(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        __tracebackhide__ = True
        result = function(*args, **kwargs)
        if _watchers:
            bound = inspect.signature(function).bind(*args, **kwargs)
            bound.apply_defaults()
            for name, parameter in bound.signature.parameters.items():
                if parameter.kind is parameter.VAR_KEYWORD:
                    bound.arguments.update(bound.arguments.pop(name))
            # The caller may go on to change a mapping of models or a list of attributes.
            copies = {
                name: one.copy() if type(one) in (dict, list) else one
                for name, one in bound.arguments.items()
            }
            _watchers[-1](Call(function, copies), result)
        return result

    return watched
