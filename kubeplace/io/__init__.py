"""From users' files to manifests as the API server would store them: decode, validate, admit."""
