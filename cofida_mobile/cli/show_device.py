"""Kits, addresses and devices' verdicts, as they appear on the terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ParityFailedError
from .show import table

if TYPE_CHECKING:
    from ..export.device.kit import Kit
    from ..export.device.verdict import DeviceVerdict, UnitCheck, UnitVerdict


def kit(result: Kit, out: Path, folder: Path) -> None:
    generated = len(result.images) - result.real
    print(f"Wrote {out}: {result.real} real photos and {generated} generated images, for {', '.join(result.models)}")
    print("Run it in an app's parity test, such as those in the source's sample_app/ios and sample_app/android.")
    print(f"Then: cofida-mobile parity {folder} --results FILE")


def invitation(address: str, lan: bool, then: str) -> None:
    if lan:
        import segno

        segno.make_qr(address).terminal(sys.stderr, compact=True)
    where = "on a phone in this network" if lan else "on this computer (for a phone, add --lan)"
    print(f"Open {address} {where}.\n{then}; Ctrl+C stops.", file=sys.stderr, flush=True)


def verdict_of(judge: Callable[[], DeviceVerdict]) -> None:
    """A failed gate still has metrics to show."""
    try:
        _verdict(judge())
    except ParityFailedError as error:
        _verdict(error.parity)
        raise


def _verdict(result: DeviceVerdict) -> None:
    print(f"{result.file} on {result.device}{' (simulated)' if result.simulated else ''}, with {result.runtime}")
    print(f"{result.photos['real']} real photos, {result.photos['generated']} generated images")
    table(
        ["compute unit", "check", "error: mean, 99%, max", "same decision", "flags kept", "latency", "verdict"],
        (_row(unit, name, stage) for unit in result.units for name, stage in unit.stages.items()),
    )
    if result.largest_pixel_error is not None:
        print(f"The app's pixels differ from the kit's by at most {result.largest_pixel_error:.2f} levels a photo.")
    for unit in result.units:
        if unit.accelerated_share is not None:
            print(f"{unit.compute_unit} takes {unit.accelerated_share:.0%} of the operations.")
    for name, why in result.not_tried.items():
        print(f"Not tried: {name}: {why}")
    print(f"Verdict: {result.verdict.upper()}")


def _row(unit: UnitVerdict, name: str, stage: UnitCheck) -> list[str]:
    agreement = stage.agreement
    return [
        unit.compute_unit,
        name,
        f"{agreement.mean_error:.4f}, {agreement.p99_error:.4f}, {agreement.max_error:.4f}",
        f"{agreement.same_decision:.1%}",
        f"{agreement.flags - agreement.flags_lost} of {agreement.flags}",
        f"{unit.latency_ms:.2f} ms" if stage is unit.from_pixels and unit.latency_ms is not None else "",
        stage.verdict.upper(),
    ]
