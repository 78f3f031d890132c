"""The command line. Each module other than `common` is one command, and its docstring is that command's help."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from kubeplace import __version__
from kubeplace.cli.common import BAD_INPUT, INTERRUPTED, for_command_line, printable
from kubeplace.errors import KubeplaceError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="kubeplace", description="Kubernetes' scheduler, on a snapshot.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "common"]
    for name in names:
        command = importlib.import_module(f"{__name__}.{name}")
        summary = (command.__doc__ or "").partition("\n")[0]
        options = commands.add_parser(
            name, help=summary, description=command.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        command.add_arguments(options)
        options.set_defaults(run=command.run)
    args = list(sys.argv[1:] if argv is None else argv)
    if args and args[0] in commands.choices:  # as with kubectl, options may come between the other arguments
        arguments = commands.choices[args[0]].parse_intermixed_args(args[1:])
    else:
        arguments = parser.parse_args(args)
    try:
        return int(arguments.run(arguments))
    except KubeplaceError as error:
        print(printable(for_command_line(f"kubeplace: {error}")), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
