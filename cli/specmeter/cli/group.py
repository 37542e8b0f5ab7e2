"""The command group: finds the modules in `commands` and turns errors into messages."""

import importlib
import pkgutil

import click

from specmeter.cli import commands
from specmeter.warehouse.errors import SpecmeterError


class _Commands(click.Group):
    """Imports a command's module only when that command is asked for."""

    def _modules(self) -> dict[str, str]:
        found = pkgutil.iter_modules(commands.__path__)
        return {module.name.rstrip("_"): f"{commands.__name__}.{module.name}" for module in found}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules().get(cmd_name)
        command: click.Command | None = importlib.import_module(module).command if module else None
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            # Click would look for near misses among the commands that are already imported.
            raise click.NoSuchCommand(args[0], possibilities=self._modules(), ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each purpose in full, where click would cut it off."""
        found = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        with formatter.section("Commands"):
            formatter.write_dl([(n, c.get_short_help_str(200)) for n, c in found.items() if c])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when `head` has read enough.
        except OSError as error:
            named = error.filename and f"{error.filename}: {error.strerror}."
            raise click.ClickException(named or str(error)) from error
        except SpecmeterError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="specmeter")
def specmeter() -> None:
    """Meter what AI agents spend, per SPEC and agent.

    State lives in $SPECMETER_HOME (default: your data folder). Start with `specmeter demo`.
    """
