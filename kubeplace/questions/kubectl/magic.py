"""The cell magic ``%%kubectl``. IPython is never imported: it hands itself over."""

import re
from typing import Any

from kubeplace.core.cluster import Cluster
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.kubectl.result import Transcript, kubectl

_USAGE = "Write %%kubectl NAME, or %%kubectl NAME as NEW_NAME to keep the result."


def load_ipython_extension(ipython: Any) -> None:
    """What ``%load_ext kubeplace`` calls. It adds the cell magic ``%%kubectl``.

    Examples
    --------
    >>> get_ipython().run_line_magic("load_ext", "kubeplace")  # doctest: +SKIP
    """

    def magic(line: str, cell: str) -> Transcript:
        """Run kubectl lines on a copy of a cluster: ``%%kubectl [NAME] [as NEW_NAME]``.

        NAME is a variable that holds a cluster or an earlier result, and is ``cluster`` if left out.
        """
        variables = ipython.user_ns
        if not (given := re.fullmatch(r"(?!as\b)(\w+)?(?:\s+as\s+(\w+))?|as\s+(\w+)", line.partition("#")[0].strip())):
            raise InputError(_USAGE)
        name, new_name = given[1] or "cluster", given[2] or given[3]
        if not isinstance(start := variables.get(name), Cluster | Transcript):
            known = (
                key for key, value in variables.items() if isinstance(value, Cluster | Transcript) and key[0] != "_"
            )
            raise InputError(f"The variable {name!r} holds no cluster.{suggestion(name, known, _USAGE)}")
        if new_name == name:
            raise InputError(f"Keep the result under another name than {name!r}, so that the cell can be run again.")
        done = kubectl(start, cell)
        if new_name:
            variables[new_name] = done
        return done

    ipython.register_magic_function(magic, "cell", "kubectl")
