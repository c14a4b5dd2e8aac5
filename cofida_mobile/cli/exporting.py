"""The commands that get a model onto a phone."""

import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import api
from ..choices import Precision, Target
from ..errors import InputError
from . import show, show_device
from .app import Model, Overwrite, ParityData, app

Folder = Annotated[Path, Argument(help="What `export` wrote.")]
Lan = Annotated[bool, Option("--lan", help="Open the page to the local network, and print a QR code for a phone.")]
Port = Annotated[int, Option(min=0, max=65535, show_default=False, help="The port to listen on. Default: a free one.")]


@app.command()
def export(
    target: Annotated[Target, Option(help="The format to write.")],
    model: Model = None,
    precision: Annotated[Precision, Option(help="int8 is weights and activations; w8 is weights only.")] = "int8",
    data: ParityData = None,
    out: Annotated[Path, Option(help="The export folder.")] = Path("exported"),
    overwrite: Overwrite = False,
) -> None:
    """Write a phone model and prove that it answers as PyTorch does."""
    with show.failed_parity():
        show.parity(api.export(target, model=model, precision=precision, data=data, out=out, overwrite=overwrite), out)


@app.command()
def parity(
    folder: Folder,
    data: ParityData = None,
    serve: Annotated[bool, Option("--serve", help="Run the check in a browser, such as a phone's.")] = False,
    lan: Lan = False,
    port: Port = 0,
    kit: Annotated[Path | None, Option(help="Write the kit for an app's parity test to this folder.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the kit that --kit already holds.")] = False,
    results: Annotated[Path | None, Option(help="Judge the file that an app's parity test wrote.")] = None,
) -> None:
    """Repeat the parity check of an export, here or on a device.

    A model that fails here is moved to failed/. With --serve or --kit, the photos of --data go to the device.
    """
    for wrong, why in (
        (sum(map(bool, (serve, kit, results))) > 1, "give only one of --serve, --kit and --results"),
        ((lan or port) and not serve, "--lan and --port go with --serve"),
        (overwrite and not kit, "--overwrite goes with --kit"),
        (data and results, "--results are judged on the photos of their kit; give --data when you write it"),
    ):
        if wrong:
            raise InputError(why)
    if kit:
        show_device.kit(api.parity_kit(folder, kit, data=data, overwrite=overwrite), kit, folder)
    elif results:
        show_device.verdict_of(lambda: api.parity_results(folder, results))
    elif serve:
        invite = partial(show_device.invitation, lan=lan, then="Waiting for its results")
        show_device.verdict_of(lambda: api.serve_parity(folder, data=data, lan=lan, port=port, on_ready=invite))
    else:
        with show.failed_parity():
            show.parity(api.parity(folder, data=data), folder)


@app.command("app")
def sample_app(folder: Folder, lan: Lan = False, port: Port = 0) -> None:
    """Serve the sample web app with an export's model. Photos never leave the browser."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # here Ctrl-C is the normal end
    with suppress(KeyboardInterrupt):
        api.serve_app(folder, lan=lan, port=port, on_ready=partial(show_device.invitation, lan=lan, then="Serving"))
