"""The program, and the options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from ..errors import InputError

app = Typer(
    help="From dermoscopy data to a phone model that provably answers as PyTorch does.\n\n"
    "A research tool, not a medical device. Not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cofida-mobile {version('cofida-mobile')}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    pass


Data = Annotated[Path, Argument(help="A public set's folder, a folder of class subfolders, or a CSV or Excel table.")]
DataSets = Annotated[list[Path], Argument(help="Public sets' folders, folders of class subfolders, or tables.")]
ParityData = Annotated[Path | None, Option(help="Real photos to judge on. Generated images fill any gap.")]
RunOut = Annotated[Path, Option(help="The run's folder. Repeat the command to resume it.")]
Model = Annotated[Path | None, Option(help="A checkpoint or a run's folder. Default: the starter student.")]
AnyModel = Annotated[
    Path | None, Option(help="A checkpoint, a run's folder, a .tflite or an .mlpackage. Default: the starter student.")
]
Sensitivity = Annotated[float | None, Option(help="The recall to set the threshold for. Default: the recipe's.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out already holds.")]
RecipeName = Annotated[str, Option(help="mobile, paper or a TOML file.")]
Positive = Annotated[
    list[str] | None, Option(help="The labels to flag, repeated or with commas. `cancer` is every malignant diagnosis.")
]
EveryClass = Annotated[bool, Option("--every-class", help="Keep each label as a class of its own.")]
Start = Annotated[Path | None, Option(help="A run of `pretrain`, to start the backbone from.")]
Negative = Annotated[list[str] | None, Option(help="Labels of your own that are not to be flagged.")]
Relabel = Annotated[
    list[str] | None,
    Option(metavar="LABEL=DIAGNOSIS", help="What a label means; repeat it. `LABEL=` takes the label away."),
]
UnrelatedGroups = Annotated[
    bool, Option("--unrelated-groups", help="These patients only share their names or numbers with the model's.")
]
OverwriteResults = Annotated[bool, Option("--overwrite", help="Replace a file that is not an unchanged result.")]


def labels(given: list[str] | None) -> list[str]:
    return [label for option in given or () for label in option.split(",")]


def meanings(given: list[str] | None) -> dict[str, str]:
    if wrong := [option for option in given or () if "=" not in option]:
        raise InputError(f"--relabel {wrong[0]}: write it as LABEL=DIAGNOSIS, such as 'C43.5=melanoma'")
    return {label: meaning for option in given or () for label, _, meaning in [option.rpartition("=")]}
