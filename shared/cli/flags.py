"""Flags: made from settings dataclasses, and spelled the same in every tool."""

import dataclasses
import math
import types
import typing
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import wraps
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Count(click.IntRange):
    """A whole number, also written as 100k, 1e5 or 1M."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value).strip().lower()
        power = {"k": 3, "m": 6}.get(text[-1:], 0)
        try:
            number = Decimal(text[:-1] if power else text).scaleb(power)
            whole = abs(number) < 2**63 and number == number.to_integral_value()
        except (InvalidOperation, OverflowError, ArithmeticError):
            whole = False
        if not whole:
            self.fail(f"{value!r} is not a whole number such as 100000, 100k, 1e5 or 1M.", param, ctx)
        return super().convert(int(number), param, ctx)


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return number


class Widths(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """Layer widths such as 64,64; `none` is a linear model."""

    name = "widths"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, ...]:
        if isinstance(value, tuple):
            return value
        if value.strip().lower() in ("", "none", "0"):
            return ()
        return tuple(Count(1, 2**14).convert(width, param, ctx) for width in value.split(","))


def flags(**groups: type) -> Decorator:
    """Add a flag for each field of each dataclass, and pass the function one instance of each."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def grouped(*args: Any, **values: Any) -> Any:
            for name, group in groups.items():
                given = {
                    field.name: values.pop(f"{name}__{field.name}") for field in dataclasses.fields(group)
                }
                values[name] = group(**given)
            return function(*args, **values)

        for name, group in reversed(groups.items()):
            for field in reversed(dataclasses.fields(group)):
                _option(f"{name}__{field.name}", field)(grouped)
        return grouped

    return decorate


def output_option(help: str, required: bool = True) -> Decorator:
    path = click.Path(path_type=Path, readable=False)
    return click.option("-o", "--output", type=path, required=required, metavar="FILE", help=help)


def demos_argument(required: bool = True) -> Decorator:
    return click.argument(
        "demos", nargs=-1, required=required, type=click.Path(path_type=Path, readable=False)
    )


seed_option = click.option(
    "--seed", type=Count(0), default=0, show_default=True, help="Different seeds share no episodes."
)
resume_option = click.option("--resume", is_flag=True, help="Continue from OUTPUT.partial, if there is one.")
force_option = click.option(
    "--force", is_flag=True, help="Discard a person's recording, or unfinished work that was paid for."
)


def _option(destination: str, field: dataclasses.Field[Any]) -> Decorator:
    about = field.metadata
    kind: Any = field.type
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        [kind] = [each for each in typing.get_args(kind) if each is not type(None)]
    flag = about["flag"] or "--" + field.name.replace("_", "-")
    options: dict[str, Any] = {"default": field.default, "help": about["help"], "metavar": about["metavar"]}
    options["show_default"] = field.default not in (None, ())
    if kind is bool:
        return click.option(flag, destination, is_flag=True, help=about["help"])
    if kind == tuple[str, ...]:
        return click.option(flag, destination, multiple=True, **options)
    parser: Any
    if typing.get_origin(kind) is typing.Literal:
        parser = click.Choice(typing.get_args(kind), case_sensitive=False)
    elif kind in (int, float):
        parser = (Count if kind is int else Number)(about["low"] or 0, about["high"])
    else:
        parser = {str: click.STRING, Path: click.Path(path_type=Path), tuple[int, ...]: Widths()}[kind]
    return click.option(flag, destination, type=parser, **options)
