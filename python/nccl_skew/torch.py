"""Marks from PyTorch's own hooks: steps, the passes, garbage collections and waits for the data loader."""

from __future__ import annotations

import functools
import gc
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils._pytree import tree_leaves
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ._marks import BEGIN, END, marks

__all__ = ["attach", "detach"]

_MOST_SEARCHED_CALLS = 20_000


class _State:
    def __init__(self) -> None:
        self.undo: list[Callable[[], object]] = []
        self.phase: bytes | None = None
        self.step_is_over = False
        self.search: _Search | None = None

    def enter(self, phase: bytes | None) -> None:
        """The passes follow each other, so one that an exception cut short ends with the next."""
        if self.phase is not None:
            marks.send(END, self.phase)
        self.phase = phase
        if phase is not None:
            marks.send(BEGIN, phase)

    def begin_work(self) -> None:
        """A step ends with its optimizers, and whatever follows them until the next batch."""
        if self.step_is_over and not marks.counted_by_user:
            marks.begin_step(marks.step + 1)
        self.step_is_over = False


_state = _State()


# Hooks on a model are plain functions, so that it can still be copied and pickled. torch.compile traces them.
def _before_forward(*_: object) -> None:
    if not torch.compiler.is_compiling() and _state.undo and _state.phase != b"backward":  # which may recompute
        _state.begin_work()
        _state.enter(b"forward")


def _after_forward(_module: object, _inputs: object, output: object) -> None:
    if torch.compiler.is_compiling() or _state.phase != b"forward":
        return
    _state.enter(None)
    for value in tree_leaves(output)[:16]:
        if isinstance(value, torch.Tensor) and value.grad_fn is not None:
            value.grad_fn.register_prehook(_before_backward)


def _before_backward(*_: object) -> None:
    if not torch.compiler.is_compiling() and _state.phase != b"backward":
        _state.enter(b"backward")
        torch.autograd.Variable._execution_engine.queue_callback(functools.partial(_state.enter, None))


def _before_optimizer(*_: object) -> None:
    if not torch.compiler.is_compiling():
        _state.enter(b"optimizer")


def _after_optimizer(*_: object) -> None:
    if torch.compiler.is_compiling():
        return
    _state.enter(None)
    _state.step_is_over = True
    if _state.search is not None:
        _state.search.end()


def _watch(model: torch.nn.Module) -> None:
    _state.undo.append(model.register_forward_pre_hook(_before_forward, prepend=True).remove)
    _state.undo.append(model.register_forward_hook(_after_forward, always_call=True).remove)


class _Search:
    """Finds the outermost modules. A hook on all modules slows each of them, so it lasts only for the first step."""

    def __init__(self) -> None:
        warnings.filterwarnings("ignore", r"Using `torch\.compile\(module\)` when there are global hooks")
        self._depth = 0
        self._calls = 0
        self._found: dict[int, torch.nn.Module] = {}
        self._hooks = [
            register_module_forward_pre_hook(self._before),
            register_module_forward_hook(self._after, always_call=True),
        ]

    def _before(self, module: torch.nn.Module, _inputs: object) -> None:
        if torch.compiler.is_compiling():
            return
        self._depth += 1
        self._calls += 1
        if self._depth == 1 and _state.phase != b"backward" and next(module.parameters(), None) is not None:
            self._found[id(module)] = module
            _before_forward()

    def _after(self, module: torch.nn.Module, inputs: object, output: object) -> None:
        if torch.compiler.is_compiling():
            return
        self._depth = max(self._depth - 1, 0)
        if self._depth == 0:
            _after_forward(module, inputs, output)
            if self._calls > _MOST_SEARCHED_CALLS:
                self.end()

    def end(self) -> None:
        _state.search = None
        for hook in self._hooks:
            hook.remove()
        for module in self._found.values():
            if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                _watch(module)


def _on_collection(when: str, about: dict[str, int]) -> None:
    # The youngest generation is collected hundreds of times a second, in microseconds.
    if about["generation"] > 0 and marks.plugin is not None:
        marks.plugin(BEGIN if when == "start" else END, b"gc", 0)


def _mark_waits(method: Callable[..., Any]) -> Callable[..., Any]:
    """A loader has no hooks."""

    @functools.wraps(method)
    def marked(*arguments: Any, **named: Any) -> Any:
        if torch.compiler.is_compiling():
            return method(*arguments, **named)
        _state.begin_work()
        marks.send(BEGIN, b"data_loader")
        try:
            return method(*arguments, **named)
        finally:
            marks.send(END, b"data_loader")

    return marked


def attach(model: torch.nn.Module | None = None, *, step: int = 0) -> None:
    """Marks this process from now on. `step` is the number of the first, as after a restart.

    Without `model`, the outermost modules are found during the first step.
    """
    detach()
    if not marks.counted_by_user:
        marks.begin_step(step)
    undo = _state.undo
    undo.append(register_optimizer_step_pre_hook(_before_optimizer).remove)
    undo.append(register_optimizer_step_post_hook(_after_optimizer).remove)
    gc.callbacks.append(_on_collection)
    undo.append(functools.partial(gc.callbacks.remove, _on_collection))
    # An epoch's start forks the workers.
    for owner, name in ((_BaseDataLoaderIter, "__next__"), (torch.utils.data.DataLoader, "__iter__")):
        undo.append(functools.partial(setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, _mark_waits(getattr(owner, name)))
    if model is not None:
        _watch(model)
    else:
        _state.search = _Search()


def detach() -> None:
    """Removes all that `attach` added."""
    if _state.search is not None:
        _state.search.end()
    while _state.undo:
        _state.undo.pop()()
    _state.enter(None)
    _state.step_is_over = False
