"""`specmeter serve`."""

import contextlib
from pathlib import Path

import click

lazy from specmeter.cli.supervisor import Server
lazy from specmeter.collector.receiver.tls import Identity
lazy from specmeter.warehouse.home import Home

_PORT = click.IntRange(0, 65535)
_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("serve", context_settings={"show_default": True})
@click.option(
    "--host",
    default="localhost",
    help="Where to receive; 0.0.0.0 or :: is every interface, IPv4 and IPv6. Beyond loopback, "
    "senders must show $SPECMETER_TOKEN.",
)
@click.option(
    "--http-port",
    type=_PORT,
    metavar="PORT",
    default=4318,
    help="For OTLP/HTTP, /health and /metrics.",
)
@click.option("--grpc-port", type=_PORT, metavar="PORT", default=4317, help="For OTLP/gRPC.")
@click.option(
    "--dashboard-port", type=_PORT, metavar="PORT", default=8501, help="Always on loopback."
)
@click.option("--no-dashboard", is_flag=True, help="Only receive and load.")
@click.option("--watch", is_flag=True, help="Also follow coding agents' transcripts as they grow.")
@click.option("--tls-cert", type=_PEM, help="A PEM certificate and its chain, for both transports.")
@click.option("--tls-key", type=_PEM, help="Its private key.")
def command(
    host: str,
    http_port: int,
    grpc_port: int,
    dashboard_port: int,
    no_dashboard: bool,
    watch: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
) -> None:
    """Receive OpenTelemetry data, load it and serve the dashboard.

    Port 0 picks a free port. Ctrl-C or SIGTERM loads what was received, then stops. A second
    Ctrl-C stops at once, and leaves the rest for the next start.

    \b
    specmeter serve --watch
    specmeter serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem
    """
    if bool(tls_cert) != bool(tls_key):
        raise click.UsageError("--tls-cert and --tls-key go together.")
    with Server(
        Home.default(),
        host=host,
        http_port=http_port,
        grpc_port=grpc_port,
        dashboard_port=None if no_dashboard else dashboard_port,
        watch=watch,
        tls=Identity(tls_cert, tls_key) if tls_cert and tls_key else None,
    ) as server:
        with contextlib.suppress(KeyboardInterrupt):
            click.echo(f"{server.summary()}\nReady. Ctrl-C stops the server.")
            server.wait()
        click.echo("Stopping once all that was received is loaded.", err=True)
