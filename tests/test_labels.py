"""Nothing is a negative by default."""

from pathlib import Path

import pytest

from cofida_mobile.data import Dataset, Sample
from cofida_mobile.data.diagnoses import canonical, diagnosis_of
from cofida_mobile.data.labels import class_indices, define_task, relabelled, with_negatives
from cofida_mobile.errors import InputError


def labelled(*labels):
    return Dataset(Path("t.csv"), tuple(Sample(Path("a.jpg"), canonical(label) or None) for label in labels))


def flagged(labels, positive, negative=()):
    task = define_task(data := labelled(*labels), positive, False, negative)
    return task.is_positive(class_indices(with_negatives(data, task, negative), task)).tolist()


def test_diagnoses_are_never_matched_by_substring():
    assert {diagnosis_of(name) for name in ("MEL", " Melanoma", "melanoma (in situ)", "amelanotic melanoma")} == {
        "melanoma"
    }
    assert "melanoma" not in {diagnosis_of(name) for name in ("melanosis", "melanocytic nevus", "non-melanoma")}


@pytest.mark.parametrize(
    "label",
    [
        "melanma",
        "C43.5",
        "awaiting histology",
        "#REF!",
        "N/A",
        "pending",
        "Mélanome",
        "mel in situ",
        "MM",
        "SSM",
        "malignant",
    ],
)
def test_what_might_be_a_melanoma_is_never_a_negative(label):
    assert flagged(["melanoma", "nevus", "melasma"], ["melanoma"]) == [True, False, False]
    try:
        assert flagged(["melanoma", "nevus", label], ["melanoma"])[2]
        assert diagnosis_of(label) == "melanoma"
    except InputError as error:
        assert f"{canonical(label)!r} (1 photos): --relabel" in str(error)


def test_an_unknown_label_gets_the_nearest_diagnosis_and_a_way_to_say_what_it_means():
    data = labelled("melanoma", "melanma", "mine", "pending", "nevus")
    with pytest.raises(InputError, match="--relabel melanma=melanoma"):
        define_task(data, ["melanoma"], False)
    task = define_task(data := relabelled(data, {"Melanma": "MEL", "pending": ""}), ["melanoma"], False, ["mine"])
    assert class_indices(with_negatives(data, task, ["mine"]), task).tolist() == [1, 1, 0, -1, 0]


@pytest.mark.parametrize(
    ("labels", "positive", "wanted"),
    [
        (["bcc", "nodular BCC", "Basal cell carcinoma, Superficial", "nevus"], ["bcc"], [True, True, True, False]),
        (["malignant", "melanoma", "nevus"], ["malignant"], [True, True, False]),
        (["1", "1.0", "0"], ["1"], [True, True, False]),
        (["MEL", "BCC", "SCCKA", "AKIEC", "MAL_OTH", "NV", "BKL"], ["cancer"], [True] * 5 + [False] * 2),
    ],
)
def test_positives_cover_their_spellings_and_subtypes(labels, positive, wanted):
    assert flagged(labels, positive) == wanted


def test_a_cancer_model_counts_a_cancer_that_it_has_no_class_for():
    task = define_task(labelled("melanoma", "nevus"), ["cancer"], True)
    assert task.is_positive(class_indices(labelled("bcc", "malignant", "benign"), task)).tolist() == [True, True, False]


def test_data_for_another_task_is_an_error():
    task = define_task(labelled("melanoma", "nevus"), ["MEL"], False)
    assert class_indices(labelled("bcc", "melanoma", ""), task).tolist() == [0, 1, -1]
    with pytest.raises(InputError, match=r"(?s)flags melanoma.*'malignant'"):
        class_indices(labelled("benign", "malignant"), task)
