"""How much kubeplace reads. Each limit is far above real use, and docs/inputs.md states it."""

MAX_NODES = 100_000
MAX_PODS = 2_000_000
MAX_FILE_BYTES = 4 * 2**30  # bytes, after decompression
MAX_FILES = 1_000_000  # in one archive
MAX_APPLIED = 100_000  # objects in the file of one `apply` action
MAX_TABLE_BYTES = 256 * 2**20  # bytes, after decompression
MAX_ROW_LENGTH = 2**20  # characters
MAX_OBJECT_BYTES = 16 * 2**20  # characters
MAX_DEPTH = 100
MAX_ALIASED = 1_000_000  # values reached through YAML aliases, in one file

OBJECT_TOO_LARGE = f"one object here is larger than the limit of {MAX_OBJECT_BYTES >> 20} MiB."
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep."
