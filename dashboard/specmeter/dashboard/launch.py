"""Runs Streamlit so that it is reachable from loopback alone, and reaches nothing itself."""

from streamlit import net_util
from streamlit.web import bootstrap, cli
from streamlit.web.server.starlette import starlette_websocket

from specmeter.dashboard import APP, HOST, theme

# Flags beat the user's Streamlit settings and environment, which could open the dashboard up.
_FLAGS = (
    f"--server.address={HOST}",
    f"--server.allowedHosts={HOST}",
    "--server.allowedHosts=localhost",
    f"--server.corsAllowedOrigins=http://{HOST}",
    "--server.enableCORS=true",
    "--server.enableXsrfProtection=true",
    "--server.enableAgentApi=false",
    "--server.baseUrlPath=",
    "--server.headless=true",
    "--server.showEmailPrompt=false",
    "--server.fileWatcherType=none",
    "--server.maxUploadSize=1024",
    "--browser.gatherUsageStats=false",
    f"--browser.serverAddress={HOST}",
    "--client.toolbarMode=minimal",
    "--client.showErrorLinks=false",
    "--runner.magicEnabled=false",
    "--runner.postScriptGC=false",
    "--global.developmentMode=false",
    "--logger.hideWelcomeMessage=true",
    "--logger.level=warning",
)


def run(port: int) -> None:
    """Serve the dashboard of `$SPECMETER_HOME` until the process ends."""
    # No setting keeps out a page that is served from another port of localhost.
    vars(starlette_websocket)["is_url_from_allowed_origins"] = lambda _: False
    # No setting stops these look-ups, which any web page can set off with a foreign Origin.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    # No setting stops it from polling its own settings, which is a third of an idle server's CPU.
    vars(bootstrap)["_install_config_watchers"] = lambda _: None
    looks = [f"--theme.{option}={value}" for option, value in theme.OPTIONS.items()]
    flags = [f"--server.port={port}", *_FLAGS, *looks]
    cli.main(["run", str(APP.with_name("served.py")), *flags], prog_name="streamlit")
