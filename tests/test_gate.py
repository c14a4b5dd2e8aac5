import numpy as np
import pytest
from scipy.special import expit
from test_equations import described

from cofida_mobile.export.parity import gate
from cofida_mobile.export.parity.budget import budget_share
from cofida_mobile.export.parity.results import Point
from cofida_mobile.imaging.generated import spanning_lesions

DESCRIPTION = described("test_resnet", 8, "student")  # its threshold is 0.5


def judged(wanted, got, precision="int8"):
    pairs = (np.stack([1 - np.array(scores), scores], axis=1) for scores in (wanted, got))
    agreement = gate.Agreement.of(DESCRIPTION, *pairs)
    checks = gate.checks(agreement, precision)
    return gate.verdict(agreement, checks), [check.name for check in checks if not check.passed]


def scores(*changes):
    """1,000 images, of which 100 are flagged; each change is (count, PyTorch's score, the file's score)."""
    wanted = np.array([0.8] * 100 + [0.2] * 900)
    got = wanted.copy()
    for count, before, after in changes:
        rows = slice(0, count) if before >= 0.5 else slice(-count, None)
        wanted[rows], got[rows] = before, after
    return wanted, got


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("mean error", (900, 0.2, 0.216), (900, 0.2, 0.217)),
        ("99th percentile of error", (9, 0.2, 0.31), (11, 0.2, 0.31)),
        ("same decision", (20, 0.499, 0.501), (21, 0.499, 0.501)),
        ("flags kept", (3, 0.501, 0.499), (4, 0.501, 0.499)),
        ("clear flags lost", (1, 0.599, 0.499), (1, 0.601, 0.499)),
        ("predictions that are not numbers", (1, 0.2, 0.2), (1, 0.2, np.nan)),
    ],
)
def test_each_limit_passes_just_inside_and_fails_just_outside(name, inside, outside):
    assert judged(*scores(inside)) == ("pass", [])
    assert judged(*scores(outside)) == ("fail", [name])


@pytest.mark.parametrize(("precision", "limit"), [("fp16", 0.02), ("fp32", 0.0001)])
def test_float_files_are_held_to_their_largest_error(precision, limit):
    assert judged(*scores((1, 0.2, 0.2 + 0.99 * limit)), precision)[0] == "pass"
    assert judged(*scores((1, 0.2, 0.2 + 1.01 * limit)), precision)[0] == "fail"


@pytest.mark.parametrize(
    ("above", "below", "verdict"),
    [(30, 170, "pass"), (29, 500, "inconclusive"), (500, 29, "inconclusive"), (100, 99, "inconclusive")],
)
def test_a_verdict_needs_enough_images_on_each_side(above, below, verdict):
    wanted = [0.8] * above + [0.2] * below
    assert judged(wanted, wanted)[0] == verdict


def test_generated_images_reach_a_side_that_ordinary_ones_do_not():
    def blueness(pixels):
        return 1 / (1 + np.exp((pixels[..., 0].mean((1, 2)) - pixels[..., 2].mean((1, 2))) / 10))

    found = blueness(spanning_lesions(blueness, 0.5, below=60, above=40, size=32, seed=0))
    assert ((found < 0.5).sum(), (found >= 0.5).sum()) == (60, 40)


@pytest.mark.parametrize(("noise", "bias"), [(0.05, 0), (0.2, 0), (0.05, -0.1)])
def test_a_few_photos_foretell_the_flags_that_many_would_lose(noise, bias):
    random = np.random.default_rng(0)
    wanted = random.normal(-5, 2.5, 200_000)
    got, line = wanted + random.normal(bias, noise, len(wanted)), -3
    lost = (got < line)[wanted >= line].mean()
    parts = np.split(expit(np.column_stack([wanted, got]))[:8000], 20)
    shares = [budget_share([Point(reference=a, exported=b, real=True) for a, b in part], expit(line)) for part in parts]
    assert np.mean(shares) == pytest.approx(lost / (1 - gate.MIN_FLAGS_KEPT), rel=0.2)


def test_one_retake_that_is_no_number_fails():
    reference = np.tile([0.9, 0.1], (200, 1))
    exported = np.vstack([reference[1:], [[np.nan, np.nan]]])
    assert [c.name for c in gate.retake_checks(gate.retake_findings(reference, exported), "int8") if not c.passed] == [
        "retakes that are not numbers"
    ]
