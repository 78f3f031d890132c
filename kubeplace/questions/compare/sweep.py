"""`sweep`: one study over a grid of parameters, on any executor."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, as_completed
from itertools import product
from typing import TYPE_CHECKING, Any

from kubeplace.core.model import progress
from kubeplace.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Study = Callable[..., Mapping[str, Any]]
_Result = dict[str, Any] | str  # the study's figures, or what went wrong


def sweep(study: Study, grid: Mapping[str, Iterable[Any]], executor: Executor | None = None) -> "pd.DataFrame":
    """Call ``study(**combination)`` for each combination in a grid, with a progress bar if that takes long.

    Parameters
    ----------
    study : callable
        Takes the grid's names as keywords, and returns a dict of figures, such as a run's `summary`.
    grid : dict
        The values to try for each name. Give them as a dict, ``{"packed": config}``, to have the keys in the table.
    executor : concurrent.futures.Executor, optional
        Where to run the study; serially in this process when left out. For Dask, ``client.get_executor()``.
        If a worker of a ProcessPoolExecutor is killed, all the unfinished rows get that error.

    Returns
    -------
    DataFrame
        A row per combination, in the grid's order: the parameters, the study's figures, and `error`, which is
        NA unless the study failed there. A figure that is named like one of the others gets ``_result`` added.

    Examples
    --------
    >>> sweep(lambda nodes: {"gpus": 8 * nodes}, {"nodes": [1, 2]})
    2 combinations, none failed.
       nodes  gpus error
    0      1     8  <NA>
    1      2    16  <NA>
    """
    import pandas as pd

    from kubeplace.questions.compare.tables import SweepTable

    if not callable(study) or not isinstance(grid, Mapping) or not grid:
        raise InputError("Give a function and a grid, like sweep(study, {'gpus': [8, 16]}).")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "must be a concurrent.futures.Executor. For Dask, pass client.get_executor().", field="executor"
        )
    points = list(product(*(_axis(name, values) for name, values in grid.items())))
    calls = [{name: value for name, (_, value) in zip(grid, point, strict=True)} for point in points]
    rows = [{name: label for name, (label, _) in zip(grid, point, strict=True)} for point in points]
    results: dict[int, _Result] = {}
    with progress("sweep", len(calls), "study") as step:
        finished = (
            _run_on_executor(executor, study, calls) if executor else enumerate(_run(study, call) for call in calls)
        )
        for i, result in finished:
            results[i] = result
            step()
    for i, row in enumerate(rows):
        if isinstance(figures := results[i], dict):
            repeats = [name for name in grid if name in figures and repr(figures[name]) == repr(calls[i][name])]
            kept = ((name, value) for name, value in figures.items() if name not in repeats)
            row |= {f"{name}_result" if name in (*grid, "error") else name: value for name, value in kept}
    errors = [error if isinstance(error := results[i], str) else None for i in range(len(rows))]
    return SweepTable(pd.DataFrame(rows).assign(error=pd.array(errors, dtype="string")))


def _axis(name: str, values: Any) -> list[tuple[Any, Any]]:
    """Return a (label, value) pair for each value of one parameter. The table shows the label."""
    if not isinstance(name, str) or name == "error":
        raise InputError(f"{name!r} cannot name a parameter.", field="grid")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"must be a list of values to try, like [{values!r}].", field=name)
    axis = list(values.items()) if isinstance(values, Mapping) else [(value, value) for value in values]
    if not axis:
        raise InputError("has no values to try.", field=name)
    return axis


def _run_on_executor(executor: Executor, study: Study, calls: list[dict[str, Any]]) -> Iterator[tuple[int, _Result]]:
    futures: dict[Future[_Result], int] = {}
    try:
        for i, call in enumerate(calls):
            try:
                futures[executor.submit(_run, study, call)] = i
            except Exception as error:  # such as a value that cannot be pickled
                yield i, _error_text(error)
        for future in as_completed(futures):
            failure = "The task was cancelled." if future.cancelled() else future.exception()
            yield futures[future], future.result() if failure is None else _error_text(failure)
    finally:
        for future in futures:
            future.cancel()


def _run(study: Study, call: dict[str, Any]) -> _Result:
    """Run the study once. An error is returned as text, since not every exception can be pickled by a worker."""
    try:
        figures: Any = study(**call)
    except (Exception, SystemExit) as error:
        return _error_text(error)
    return dict(figures) if hasattr(figures, "keys") else f"The study returned a {type(figures).__name__}, not a dict."


def _error_text(error: BaseException | str) -> str:
    return error if isinstance(error, str) else f"{type(error).__name__}: {error}"
