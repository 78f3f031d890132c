"""The labels and annotations that turn a pod's sidecar injection on or off, or set the sidecar's resources."""

import re
from functools import lru_cache

ON, OFF = ("true", "enabled", "yes", "on", "ingress"), ("false", "disabled", "no", "off")
_SWITCH = re.compile(r"inject|sidecar|/enabled$|^gke-gcsfuse/volumes$", re.I)
_SIZE = re.compile(r"(inject|sidecar|proxy|agent).*(cpu|mem)", re.I)
_QUANTITY = re.compile(r"[0-9.]{1,12}[A-Za-z]{0,2}")


def is_injection_setting(key: str, value: object) -> bool:
    """Whether a label or annotation controls sidecar injection.

    Only on/off values and quantities count. Other values under such keys are secret paths or whole templates.

    >>> is_injection_setting("linkerd.io/inject", "enabled"), is_injection_setting("sidecar.istio.io/proxyCPU", "2")
    (True, True)
    >>> is_injection_setting("vault.hashicorp.com/agent-inject-secret-db", "kv/db")
    False
    """
    is_switch, is_size = _kind_of(key)
    return (is_switch and str(value).lower() in ON + OFF) or (is_size and bool(_QUANTITY.fullmatch(str(value))))


@lru_cache(maxsize=4096)
def _kind_of(key: str) -> tuple[bool, bool]:
    return bool(_SWITCH.search(key)), bool(_SIZE.search(key))
