"""How much kubeplace reads. Each limit is far above real use, and docs/inputs.md states it."""

MOST_NODES = 100_000
MOST_PODS = 2_000_000
LARGEST_FILE = 4 * 2**30  # bytes, after decompression
MOST_FILES = 1_000_000  # in one archive
MOST_APPLIED = 100_000  # objects in the file of one `apply` action
LARGEST_TABLE = 256 * 2**20  # bytes, after decompression
LONGEST_ROW = 2**20  # characters
LARGEST_OBJECT = 16 * 2**20  # characters
DEEPEST = 100
MOST_ALIASED = 1_000_000  # values reached through YAML aliases, in one file

OBJECT_TOO_LARGE = f"one object here is larger than the limit of {LARGEST_OBJECT >> 20} MiB."
TOO_DEEP = f"nested more than {DEEPEST} levels deep."
