"""From files and folders to plain objects, each with its file and line, and back."""
