"""Parse files, folders and archives into plain objects with their file and line, and write files.

Start with `decode.py`. It uses `streams.py` to decompress, `members.py` and `bundles.py` for folders and archives, and
`documents.py` to parse text with `json_stream.py` or `yaml_stream.py`.
"""
