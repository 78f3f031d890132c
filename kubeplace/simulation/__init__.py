"""A cluster in virtual time. Each module plays one part of Kubernetes, and all act on one `World`."""
