"""Kubernetes' scheduler in a notebook cell: why a pod is Pending, and what happens if you change something."""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
