"""Each module here is one benchmark: a docstring, and ``run(options)``, which yields the lines of its report."""
