"""What every command of the pipeline does alike: arguments, messages and errors."""

import argparse
import inspect
import sys
from collections.abc import Callable

from rdes.errors import OUT_OF_MEMORY, RDESError


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(main: Callable[..., object]) -> None:
    """Call `main` from the command line: a parameter with a default is an option, and any other is required."""
    parser = argparse.ArgumentParser(description=inspect.getdoc(inspect.getmodule(main)))
    for name, parameter in inspect.signature(main).parameters.items():
        if parameter.default is parameter.empty:
            parser.add_argument(name)
        else:
            parser.add_argument(f"--{name}", type=parameter.annotation, default=parameter.default, help="%(default)s")
    try:
        main(**vars(parser.parse_args()))
    except (RDESError, OSError) as error:
        sys.exit(str(error))
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
    except KeyboardInterrupt:
        sys.exit(130)
