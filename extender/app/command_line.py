"""What all commands share."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from extender.base.errors import InputError
from extender.base.escapes import log_to_stderr, printable
from extender.kube.client import ApiError


def named(metavar: str, text: str, *names: str) -> object:
    """An option whose value has this name in the help."""
    return typer.Option(*names, help=text, metavar=metavar)


LogLevel = Literal["debug", "info", "warning"]
Kubeconfig = Annotated[Path | None, named("FILE", "Default: in-cluster credentials, else the usual kubeconfig.")]


def new_app() -> typer.Typer:
    return typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def log_as_a_service(level: LogLevel) -> None:
    log_to_stderr("%(asctime)s %(levelname)-7s %(message)s")
    logging.getLogger("extender").setLevel(level.upper())  # ours alone: a library's debug lines may hold a token


def run(app: typer.Typer, arguments: list[str], *more_errors: type[Exception]) -> None:
    log_to_stderr("%(levelname)s: %(message)s")
    expected: tuple[type[Exception], ...] = InputError, ApiError, *more_errors
    try:
        app(arguments, prog_name="extender")
    except expected as error:
        print(printable(f"error: {error}", keep="\n" * isinstance(error, ApiError)), file=sys.stderr)
        sys.exit(2)
