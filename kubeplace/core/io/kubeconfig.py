"""Find the server and the credentials as kubectl does. No other module opens a kubeconfig."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any
from urllib.parse import quote

from kubeplace.core.model import Obj
from kubeplace.errors import InputError, KubeplaceError, suggestion

_DEFAULT_PATH = "~/.kube/config"


@dataclass
class Login:
    settings: Any  # the client's Configuration
    user: Obj = field(default_factory=dict)  # the kubeconfig's entry

    def headers(self) -> list[tuple[str, str]]:
        """The authentication and impersonation headers. An expired token is renewed here."""
        with _exec_plugin_checked(self):
            schemes = self.settings.auth_settings().values()
        return [*((scheme["key"], scheme["value"].strip()) for scheme in schemes), *_impersonation(self.user)]

    @property
    def has_credentials(self) -> bool:
        return bool(self.settings.api_key or self.settings.cert_file)


def kubeconfig_names(path: str | os.PathLike[str] | None) -> str:
    """The kubeconfig paths. KUBECONFIG is read here, since the client reads it only once, on import."""
    if path is not None:
        return os.fspath(path)
    return os.environ.get("KUBECONFIG") or _DEFAULT_PATH


def log_in(path: str | os.PathLike[str] | None, context: str | None) -> Login:
    """Load credentials from the kubeconfig. If none is given or in ``~/.kube``, a pod uses its service account."""
    try:
        from kubernetes import client
    except ImportError:
        raise KubeplaceError("Reading a live cluster needs the client: pip install kubernetes") from None
    login = Login(client.Configuration())
    login.settings.host = ""  # or a cluster entry with no server would mean localhost
    names = kubeconfig_names(path)
    files = [file for file in map(os.path.expanduser, names.split(os.pathsep)) if os.path.isfile(file)]
    if files:
        _from_files(login, files, context, names)
    elif path is None and names == _DEFAULT_PATH and context is None and os.environ.get("KUBERNETES_SERVICE_HOST"):
        _from_service_account(login)
    else:
        raise InputError("there is no such kubeconfig. Give its path, or set KUBECONFIG.", file=names)
    return login


def _from_service_account(login: Login) -> None:
    config: Any = import_module("kubernetes.config")
    try:
        config.load_incluster_config(client_configuration=login.settings)
    except (config.ConfigException, OSError) as error:
        raise InputError(f"There is no kubeconfig, and this pod's service account cannot be used: {error}") from None


def _from_files(login: Login, files: list[str], context: str | None, names: str) -> None:
    config: Any = import_module("kubernetes.config")
    try:
        # kubectl skips an empty file, which the client refuses.
        merger = config.kube_config.KubeConfigMerger(os.pathsep.join(filter(os.path.getsize, files)))
        context = _chosen_context(merger, context, names)
        loader = config.kube_config.KubeConfigLoader(merger.config, context, config_base_path=None)
        users = {entry["name"]: entry.value.get("user") for entry in merger.config.value["users"]}
        login.user = users.get(loader.current_context.get("context", {}).get("user")) or {}
        with _exec_plugin_checked(login):
            loader.load_and_set(login.settings)
        _impersonation(login.user)
    except KubeplaceError:
        raise
    except config.ConfigException as error:
        raise InputError(f"cannot be used: {str(error)[:300]}", file=names) from None
    except Exception:  # the client lets the parser's errors through, and they quote lines that may hold a token
        raise InputError("is no valid kubeconfig. See what kubectl config view says of it.", file=names) from None
    if not login.settings.host:
        raise InputError("names no server for this context.", file=names)


def _chosen_context(merger: Any, context: str | None, names: str) -> str:
    """kubectl takes the current context from the first file that sets one. The client would take the last."""
    known = [entry["name"] for entry in merger.config["contexts"].value]
    if context is None:
        context = next(filter(None, (file.get("current-context") for file in merger.config_files.values())), None)
    if context is None:
        raise InputError(f"sets no current context. Choose one of {', '.join(known[:10])}.", file=names)
    if context not in known:
        hint = suggestion(str(context), known, f"It has {', '.join(known[:10])}.")
        raise InputError(f"has no context {context!r}.{hint}", file=names)
    return context


def _impersonation(user: Obj) -> list[tuple[str, str]]:
    """Build the impersonation headers.

    The client ignores these fields, so it would act as another user than kubectl.
    """
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, str(value)) for name, value in headers if value]


class _ErrorCollector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.module == "kube_config":
            self.texts.append(record.getMessage())


@contextmanager
def _exec_plugin_checked(login: Login) -> Iterator[None]:
    """Raise if the exec plugin fails. The client only logs the failure, and continues without credentials."""
    errors = _ErrorCollector()
    logging.root.addHandler(errors)
    try:
        yield
    finally:
        logging.root.removeHandler(errors)
    plugin = login.user.get("exec")
    if plugin and (errors.texts or not login.has_credentials):
        # In a terminal the plugin prints its own reason, and the client's message adds nothing.
        reasons = [text for text in errors.texts if text.startswith(("exec:", "[Errno", "[WinError"))]
        reason = " ".join(" ".join(reasons).removeprefix("exec: ").split())[:500] or "it gave no credentials"
        install_hint = " ".join(str(plugin.get("installHint") or "").split()) if "No such file" in reason else ""
        hint = install_hint or "Log in again, and try kubectl."
        raise KubeplaceError(f"The exec plugin {plugin.get('command')!r} of the kubeconfig failed: {reason}. {hint}")
