"""TODO."""

from kubeplace.questions.capacity.capacity import Capacity, capacity
