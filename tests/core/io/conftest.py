import pytest

from conformance.controlplane import ControlPlane


class _Uncached(ControlPlane):
    """With no watch cache, a page token expires as soon as etcd is compacted."""

    def spawn(self, program, *flags):
        if program == "kube-apiserver":
            self.etcd = next(flag for flag in flags if flag.startswith("--etcd-servers=")).partition("=")[2]
            flags = (*flags, "--watch-cache=false")
        return super().spawn(program, *flags)


@pytest.fixture(autouse=True)
def no_default_kubeconfig(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture(scope="module")
def plane(control_plane):
    with control_plane(_Uncached) as plane:
        yield plane
