"""A client for a live cluster, which lists objects and makes dry runs."""

import json
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from kubeplace.core.io.kubeconfig import Login, log_in
from kubeplace.core.model import Obj, replaced
from kubeplace.core.schema import KINDS, PRIORITY_EXPANDER, WORKLOAD_KIND, declared_schema, plural
from kubeplace.errors import InputError, KubeplaceError

T = TypeVar("T")

_PAGE = 500
_ATTEMPTS = 3
_MIN_WAIT = 0.1  # seconds, so that "Retry-After: 0" does not flood the server


class Unlisted(KubeplaceError):
    """The user may not list a kind, or the server does not have it."""

    def __init__(self, why: str, server_says: str = "") -> None:
        super().__init__(why)
        self.server_says = server_says


class _TokenExpired(Exception):
    pass


class _NotServed(Exception):
    pass


class Client:
    """Lists the kinds that kubeplace models, and makes dry runs. It cannot change the cluster."""

    def __init__(self, pool: Any, login: Login, timeout: float) -> None:
        self._pool, self._login, self._timeout = pool, login, timeout
        self._resources: dict[str, list[Obj]] = {}  # by apiVersion
        self.kinds = dict(KINDS)  # the kinds to list
        del self.kinds[WORKLOAD_KIND]

    @property
    def host(self) -> str:
        return re.sub(r"//[^/]*@", "//", self._login.settings.host)

    @property
    def is_anonymous(self) -> bool:
        return not self._login.has_credentials

    def declare(self, workload_kind: Obj) -> None:
        """Add a declared kind to those listed. The server supplies its plural, and its version if that is not given."""
        spec, schema = workload_kind["spec"], declared_schema(workload_kind)
        if "versions" not in spec:
            served = _body(self._send("GET", f"/apis/{spec['group']}")).get("versions") or ()
            first, *others = [each["groupVersion"] for each in served] or [schema.api_version]
            schema = schema._replace(api_version=first, other_versions=tuple(others))
        resource = next(filter(None, (self._resource(version, spec["kind"]) for version in schema.api_versions)), None)
        self.kinds[spec["kind"]] = schema._replace(plural=resource["name"]) if resource else schema

    def all_of(self, kind: str, read_pages: Callable[[Iterator[Obj]], T]) -> T:
        """List a kind, and return `read_pages` of its pages. A custom resource that is not installed has no pages."""
        for version in self.kinds[kind].api_versions:
            try:
                return self._listed(kind, version, read_pages)
            except _NotServed:
                continue
        if self.kinds[kind].is_custom:
            return read_pages(iter(()))
        raise Unlisted("the server does not have them")

    def dry_run(self, method: str, obj: Obj) -> tuple[int, Obj]:
        """The status and the body of the answer to a POST, a PUT, or a PATCH, which is a server-side apply."""
        version, metadata = obj["apiVersion"], obj["metadata"]
        if not (resource := self._resource(version, obj["kind"])):
            return HTTPStatus.NOT_FOUND, {"message": f"the server has no kind {obj['kind']} in {version}"}
        namespace = metadata.get("namespace", "default") if resource["namespaced"] else None
        steps = [*(("namespaces", namespace) if namespace else ()), resource["name"]]
        steps += [] if method == "POST" else [metadata["name"]]
        query = {"dryRun": "All", "fieldManager": "kubectl"} | ({"force": "true"} if method == "PATCH" else {})
        path = "/".join([_root(quote(version)), *(quote(step, safe="") for step in steps)])
        body = json.dumps(replaced(obj, "metadata", "namespace", value=namespace), default=str)
        reply = self._send(method, f"{path}?{urlencode(query)}", body)
        return reply.status, _body(reply)

    def _resource(self, version: str, kind: str) -> Obj | None:
        if version not in self._resources:
            self._resources[version] = _body(self._send("GET", _root(quote(version)))).get("resources") or []
        served = (each for each in self._resources[version] if each["kind"] == kind and "/" not in each["name"])
        return next(served, None)

    def _plural(self, kind: str) -> str:
        return self.kinds[kind].plural or plural(kind)

    def _listed(self, kind: str, version: str, read_pages: Callable[[Iterator[Obj]], T]) -> T:
        """If the page token expires, the list starts again."""
        for attempt in range(_ATTEMPTS):
            try:  # larger pages are fewer, so the list is more likely to finish before the token expires
                return read_pages(self._pages(kind, version, _PAGE * 4**attempt))
            except _TokenExpired:
                continue
        resource = self._plural(kind)
        raise KubeplaceError(f"The list of {resource} expired {_ATTEMPTS} times before its end. Try again later.")

    def _pages(self, kind: str, version: str, size: int) -> Iterator[Obj]:
        query: Obj = {"limit": size}
        while True:
            page = self._page(kind, version, query)
            token = page.pop("metadata").get("continue")  # removed, or the reader would note the list as incomplete
            yield page
            if not token:
                return
            if token == query.get("continue"):
                raise KubeplaceError(f"{self.host} sends the same page of {self._plural(kind)} again and again.")
            query["continue"] = token

    def _page(self, kind: str, version: str, query: Obj) -> Obj:
        path = f"{_root(version)}/{self._plural(kind)}"
        if kind == "ConfigMap":  # the others may hold anything, so they are never asked for
            namespace, name = PRIORITY_EXPANDER.split("/")
            path = f"{_root(version)}/namespaces/{namespace}/configmaps"
            query = query | {"fieldSelector": f"metadata.name={name}"}
        reply = self._send("GET", f"{path}?{urlencode(query)}")
        body = _body(reply)
        if reply.status != HTTPStatus.OK:
            raise self._refusal(kind, version, reply, str(body.get("message") or "")[:300])
        if body.get("kind") != f"{kind.partition('.')[0]}List" or not isinstance(body.get("metadata"), dict):
            raise KubeplaceError(f"{self.host} does not answer as a Kubernetes API server does.")
        return body

    def _refusal(self, kind: str, version: str, reply: Any, server_says: str) -> Exception:
        match reply.status:
            case HTTPStatus.GONE:
                return _TokenExpired()
            case HTTPStatus.NOT_FOUND:
                return _NotServed()
            case HTTPStatus.FORBIDDEN if self.kinds[kind].is_custom and not self._may_serve(kind, version):
                return _NotServed()
            case HTTPStatus.FORBIDDEN:
                return Unlisted("you may not list them", server_says)
            case HTTPStatus.TOO_MANY_REQUESTS:
                problem = f"is too busy (429) to list {self._plural(kind)} within the timeout of {self._timeout:g} s."
                return KubeplaceError(f"{self.host} {problem} Try again later, or with a longer one.")
        if self.kinds[kind].is_custom:  # its conversion webhook may be down, in an otherwise healthy cluster
            return Unlisted(f"the server answered {reply.status} {reply.reason}", server_says)
        return KubeplaceError(f"{self.host} could not list {self._plural(kind)}: {reply.status} {reply.reason}.")

    def _may_serve(self, kind: str, version: str) -> bool:
        """Whether the server may have the kind. It checks permissions first, so it also forbids kinds that it lacks."""
        reply = self._send("GET", _root(version))
        resources = _body(reply).get("resources")
        if not isinstance(resources, list):
            return bool(reply.status != HTTPStatus.NOT_FOUND)
        return any(isinstance(resource, dict) and resource.get("name") == self._plural(kind) for resource in resources)

    def _send(self, method: str, path: str, body: str | None = None) -> Any:
        """Send a request, and retry while the server is busy, until the timeout."""
        deadline = time.monotonic() + self._timeout
        while True:
            reply = self._request(method, path, body, max(deadline - time.monotonic(), _MIN_WAIT))
            if reply.status == HTTPStatus.UNAUTHORIZED:
                raise KubeplaceError(f"{self.host} does not accept your credentials. Log in again, and try kubectl.")
            wait = _retry_after(reply)
            if wait is None or time.monotonic() + wait >= deadline:
                return reply
            time.sleep(wait)

    def _request(self, method: str, path: str, body: str | None, timeout: float) -> Any:
        from urllib3 import HTTPHeaderDict, Retry
        from urllib3.exceptions import HTTPError

        headers = HTTPHeaderDict({"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "kubeplace"})
        headers.extend(self._login.headers())
        if body:
            headers["Content-Type"] = "application/apply-patch+yaml" if method == "PATCH" else "application/json"
        retries = Retry(1, respect_retry_after_header=False)
        try:
            url = self._login.settings.host + path
            return self._pool.request(
                method, url, body=body, headers=headers, timeout=timeout, retries=retries, redirect=False
            )
        except (HTTPError, OSError) as error:
            reason = re.sub(r"<[^>]*>[:,] ", "", str(getattr(error, "reason", error)))
            raise KubeplaceError(f"No answer from {self.host}: {reason}") from None
        except ValueError:  # its text would quote the token
            raise InputError("The kubeconfig's user has a token or a name that cannot go into a header.") from None


@contextmanager
def connect(path: str | os.PathLike[str] | None, context: str | None, timeout: float) -> Iterator[Client]:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout <= 86_400:
        raise InputError("must be a number of seconds above 0, and at most a day.", field="timeout")
    login = log_in(path, context)
    with _pool_for(login) as pool:
        yield Client(pool, login, float(timeout))


def _pool_for(login: Login) -> Any:
    """The client's own calls know no custom resources, and cannot repeat a header as impersonation does."""
    from kubernetes.client.rest import RESTClientObject
    from urllib3.exceptions import DependencyWarning, LocationValueError

    proxy = "The proxy in the kubeconfig's proxy-url, or in HTTPS_PROXY or HTTP_PROXY,"  # its URL may hold a password
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DependencyWarning)
            return RESTClientObject(login.settings).pool_manager
    except ImportError:
        raise KubeplaceError(f"{proxy} is a SOCKS proxy, which needs a package: pip install PySocks") from None
    except LocationValueError:
        raise InputError(f"{proxy} must be a URL that starts with http://, https:// or socks5://.") from None


def _root(version: str) -> str:
    return f"/apis/{version}" if "/" in version else f"/api/{version}"


def _body(reply: Any) -> Obj:
    try:
        body = json.loads(reply.data)
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}


def _retry_after(reply: Any) -> float | None:
    """The seconds to wait before retrying a busy server. None for any other response."""
    after = reply.headers.get("Retry-After", "")
    if reply.status == HTTPStatus.TOO_MANY_REQUESTS or (after and reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR):
        return max(float(after), _MIN_WAIT) if after.isdecimal() else 1.0
    return None
