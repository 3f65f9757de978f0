"""streamid web: `listen`, with the web page served and opened."""

import argparse
import threading
import webbrowser
from typing import TYPE_CHECKING

from streamid.cli import listen, options
from streamid.config.http import HttpSettings, local_url
from streamid.terminal.text import say

if TYPE_CHECKING:
    from streamid.service.daemon import Service

DEFAULT_ADDRESS = "127.0.0.1:8750"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"It is `listen`, serving on {DEFAULT_ADDRESS} unless told otherwise, and opens this machine's microphone "
        "only with --device. If streamid is serving there already, it just opens that page."
    )
    parser.add_argument("--no-browser", action="store_true", help="only serve the page")
    parser.add_argument(
        "--cert", dest="http.cert_file", metavar="FILE", help="serve HTTPS, so that a phone's browser can record"
    )
    parser.add_argument("--key", dest="http.key_file", metavar="FILE", help="the certificate's key")
    listen.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not options.load(args).http.listen:
        vars(args)["http.listen"] = DEFAULT_ADDRESS
    config = options.load(args)
    if not (args.no_browser or args.list_devices) and _is_served(config.http):
        say(f"streamid is serving {config.http.url()} already. Opening that page.")
        _open(config.http.url(), config.http)
        return 0
    args.no_microphone = vars(args)["microphone.device"] is None
    args.quiet = not args.json
    args.wait |= not config.models_folder.exists()  # the first enrolment makes it
    say("Starting. The first time, that takes about half a minute.")

    def open_page(services: list[Service]) -> None:
        address = next(service.address for service in services if service.address.startswith("http"))
        # Some browsers are waited for until they exit.
        threading.Thread(target=_open, args=(address, config.http), daemon=True).start()

    return listen.run(args, None if args.no_browser else open_page)


def _open(address: str, settings: HttpSettings) -> None:
    from streamid.service.http.tokens import made_token, make_ticket

    if not webbrowser.open(f"{local_url(address)}/#ticket={make_ticket(settings.token or made_token())}"):
        say(f"No browser could be opened. Go to {local_url(address)} in one.")


def _is_served(settings: HttpSettings) -> bool:
    """Asks for the page, which takes no token: whatever holds the port is told nothing."""
    import http.client
    import ssl
    import urllib.request

    anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # the browser will judge the certificate
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=anyone))
    try:
        with opener.open(local_url(settings.url()), timeout=2) as response:
            return b"<title>streamid</title>" in response.read(4096)
    except OSError, http.client.HTTPException:
        return False
