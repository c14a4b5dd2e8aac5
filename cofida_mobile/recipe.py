"""Every setting of a training run. `paper` and `mobile` are two files of this one shape."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from .description import Backbone, BackboneName, Fraction, ImageSize, Width
from .errors import InputError
from .utils.files import read_text
from .utils.records import NewerFormatError, Record, Stored, explain

BUILT_IN = Path(__file__).with_name("recipes")
# Settings under [tune] in formats 1 and 2, of methods that no longer exist.
RETIRED = ("classifier_steps", "fit_camera", "unlabelled_factor", "correct_colour", "matched_layers", "tent_steps")


class Augmentation(Record):
    crop: Annotated[float, Field(gt=0, le=1)]  # the smallest share of the area that a crop keeps
    stretch: bool = True  # a crop may be up to a third wider than high, or the reverse
    colour: Fraction  # jitter of brightness, contrast and saturation; a tenth of it for hue
    cast: Fraction  # largest white-balance error
    blur: Fraction  # chance of a Gaussian blur
    zoom: Fraction = 0.0  # chance of a free rotation and a closer framing
    ink: Fraction = 0.0  # chance of a clinician's pen marks
    spoil: Fraction = 0.0  # chance of noise, sharpening, shake, defocus or poor light


class Schedule(Record):
    epochs: NonNegativeInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: Fraction  # share of the steps
    patience: PositiveInt  # epochs without a better validation result before stopping


class Learner(Schedule):
    epochs: PositiveInt
    hidden: Width
    ema: Fraction  # decay of the moving average of the weights, which is what is kept
    label_weight: NonNegativeFloat
    diagnosis_weight: NonNegativeFloat  # predicting every label, where there are more labels than classes
    concept_weight: NonNegativeFloat  # predicting the concept scores from the image
    feature_weight: NonNegativeFloat  # matching features: the teacher its average's, the student the teacher's
    temperature: PositiveFloat  # of the predictions that are matched
    class_balance: Fraction = 1.0  # beyond two classes, the focal α is the inverse frequency to this power


class TeacherRecipe(Learner):
    backbone: Backbone  # a timm model to fine-tune, or a list of them to keep frozen
    feature_noise: NonNegativeFloat = 0.0  # on frozen features, whose mean variance is 1
    orthogonality_weight: NonNegativeFloat  # keeps the edit out of the classifier's first layer
    norm_weight: NonNegativeFloat  # on edits longer than max_edit_norm
    max_edit_norm: NonNegativeFloat
    kl_weight: NonNegativeFloat  # a strong view's prediction against the average's for a weak view
    edit_weight: NonNegativeFloat  # likewise, its edit
    confidence: tuple[Fraction, Fraction]  # the mask's threshold at the start, and from a third of the run on
    frozen_start: Fraction = 0.0  # the share of the run for which the backbone does not learn
    ramp: tuple[Fraction, Fraction] = (0.0, 0.0)  # the shares of the run between which consistency rises from 0 to 1
    balanced_consistency: bool = False  # weigh each photo's consistency by the focal α of its likeliest class
    guide_weight: NonNegativeFloat = 0.0  # on unlabelled photos, follow what the concept scores alone say
    concepts: bool = True  # false: an image-only Mean Teacher
    gated: bool = True  # false: no confidence gate on the concept scores
    film: bool = True  # false: the concepts are concatenated to the features


class StudentRecipe(Learner):
    backbone: BackboneName
    resample: bool = False  # draw rare diagnoses, and the target domain, more often
    first_size: Annotated[float, Field(gt=0, le=1)] = 1.0  # progressive resizing starts at this share of image_size
    match: Literal["u", "v"] = "u"  # the teacher's features after its edit, or before
    strong: Augmentation | None = None  # in place of the recipe's
    # Above 0, the teacher's outputs are cached, averaged over this many rot90 views. Else it sees the student's views.
    # A frozen teacher's are always cached, from the plain photo.
    teacher_turns: Annotated[int, Field(ge=0, le=4)] = 0


class Pretraining(Schedule):
    epochs: PositiveInt
    views: PositiveInt  # of each photo, besides the original
    temperature: PositiveFloat
    reconstruction_weight: NonNegativeFloat  # 0 leaves the decoder out


class Tuning(Record):
    method: Literal["choose", "head", "guided"] = "guided"  # with labels; "choose" lets cross-validation decide
    class_balance: Fraction = 0.0  # a label weighs its class's inverse frequency to this power
    # Guided-tuning.
    steps: PositiveInt
    batch_size: Annotated[int, Field(ge=2)]
    learning_rate: PositiveFloat  # as a share of each weight's usual size
    inner_step: NonNegativeFloat  # α
    second_order: bool  # differentiate through the inner step
    beta1: NonNegativeFloat  # of the target's loss after the inner step
    beta2: NonNegativeFloat  # of the transformed source's loss
    transform_chance: Fraction  # of each of the camera's transforms
    augment: bool  # crops and colour jitter, besides flips and quarter turns
    label_weight: NonNegativeFloat
    consistency_weight: NonNegativeFloat  # on unlabelled photos of the new camera
    answer_anchor: NonNegativeFloat  # keep the old model's log-odds for the untransformed photo
    feature_anchor: NonNegativeFloat  # and its features


class Recipe(Stored):
    format: int = 3
    seed: NonNegativeInt
    image_size: ImageSize
    batch_size: Annotated[int, Field(ge=2)]
    pretrained: bool  # start from timm's weights
    focal_gamma: NonNegativeFloat
    focal_alpha: Fraction  # weight of the positive class, where there are two classes
    calibrate: bool  # fit a temperature and biases, so that the scores are probabilities
    sensitivity: Annotated[float, Field(gt=0, le=1)] | None = None  # left out, the threshold is 0.5
    weak: Augmentation
    strong: Augmentation
    teacher: TeacherRecipe
    student: StudentRecipe
    int8: Schedule  # quantization-aware fine-tuning; with 0 epochs, weights are rounded without it
    # The same for `distill` of a student, where an epoch is 128 steps of 8 photos.
    int8_copy: Schedule = Schedule(epochs=4, learning_rate=3e-5, weight_decay=0, warmup=0.1, patience=4)
    pretrain: Pretraining
    tune: Tuning

    @model_validator(mode="before")
    @classmethod
    def _without_retired_settings(cls, stored: Any) -> Any:
        if isinstance(stored, dict) and stored.get("format", 1) in (1, 2) and isinstance(stored.get("tune"), dict):
            return stored | {"tune": {key: value for key, value in stored["tune"].items() if key not in RETIRED}}
        return stored

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))


def load_recipe(name_or_file: str | Path) -> Recipe:
    """A built-in recipe, or a TOML file that changes some settings of its `base` (default: mobile)."""
    names = sorted(path.stem for path in BUILT_IN.glob("*.toml"))
    if name_or_file in names:
        return Recipe.model_validate(_read(BUILT_IN / f"{name_or_file}.toml"))
    path = Path(name_or_file)
    if not path.is_file():
        raise InputError(f"{path}: neither a recipe file nor one of {', '.join(names)}")
    changes = _read(path)
    if (base := changes.pop("base", "mobile")) not in names:
        raise InputError(f"{path}: base is {base!r}, not one of {', '.join(names)}")
    try:
        with suppress(ValidationError):  # a whole recipe, such as a run's, takes nothing from a base
            return Recipe.model_validate(changes)
        return Recipe.model_validate(_merged(load_recipe(base).model_dump(exclude={"format"}), changes))
    except NewerFormatError as error:
        raise InputError(f"{path}: {error}; upgrade cofida-mobile") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a TOML file: {error}") from None


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
