"""A table as people save it reads like a clean one, or gets a message that names the cause."""

import csv
import io

import openpyxl
import pytest
from conftest import read_rows, write_lesions, write_table
from hypothesis import given, settings
from hypothesis import strategies as st

from cofida_mobile.data import read_data
from cofida_mobile.data.tables import read_table
from cofida_mobile.errors import InputError


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_lesions(tmp_path_factory.mktemp("tables"), 6)


def meaning(table):
    return [(sample.digest, sample.label, sample.group) for sample in read_data(table).samples]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in sheets:
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(path)
    return book


def lines_of(table):
    rows = read_rows(table)
    return [list(rows[0]), *([float(cell) if cell[0].isdigit() else cell for cell in row.values()] for row in rows)]


AS_SAVED = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(";0.", ";0,"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "title rows": lambda text: "Lesions, 2026\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,,,\n\n"),
    "letter case": lambda text: text.replace("path,label", " Path , LABEL").replace("melanoma", "Melanoma "),
    "Windows paths": lambda text: text.replace("\npatient", "\n.\\patient"),
}


@pytest.mark.parametrize("change", AS_SAVED.values(), ids=AS_SAVED)
def test_every_column_survives(clean, change):
    (other := clean.with_name("other.csv")).write_text(change(clean.read_text()), encoding="utf-8")
    assert read_data(other).samples == read_data(clean).samples


@settings(max_examples=200)
@given(st.data())
def test_no_way_of_saving_is_misread_in_silence(clean, data):
    def any_of(*choices):
        return data.draw(st.sampled_from(choices))

    header = [
        any_of("path", "File Name", "image", "image_id", "Photo"),
        any_of("label", "Diagnosis", "DX"),
        any_of("group", "Patient ID", "LesionID", "subject_id", "case_id", "MRN"),
        "notes",
    ]
    suffix, spelt, order = (
        any_of(".png", ""),
        any_of(str.lower, str.upper, " {} ".format),
        data.draw(st.permutations(range(4))),
    )
    notes = st.sampled_from(["", "café", "left; itchy, red", 'about 1" wide', "two\nlines", "a|b\tc"])
    rows = [
        [row["path"][:-4] + suffix, spelt(row["label"]), row["group"], data.draw(notes)] for row in read_rows(clean)
    ]
    lines = [[line[column] for column in order] for line in (header, *rows)]
    lines.insert(data.draw(st.integers(0, len(lines))), any_of([], [""] * 4))
    lines[:0] = any_of([], [["Biopsies, 2026"]], [["Clinic"], []])
    text = io.StringIO()
    quoting, ending = any_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), any_of("\n", "\r\n")
    csv.writer(text, delimiter=any_of(*",;\t|"), quoting=quoting, lineterminator=ending).writerows(lines)
    content = text.getvalue()
    if damaged := any_of(False, False, True):
        starts = [at + 1 for at, mark in enumerate(content) if mark in ",;\t|\n"]
        at = any_of(*starts[len(starts) // 4 :])
        content = f'{content[:at]}"{content[at:]}'
    (path := clean.with_name(any_of("t.csv", "t.txt", "t.TSV"))).write_bytes(
        content.encode(any_of("utf-8", "utf-8-sig", "utf-16", "windows-1252"))
    )
    try:
        assert meaning(path) == meaning(clean)
    except InputError as error:
        assert damaged
        assert path.name in str(error)


def test_a_stray_quote_is_an_error_that_names_its_row(clean):
    lines = [f"{line}," for line in clean.read_text().splitlines()]
    lines[0], lines[5] = lines[0] + "note", lines[5] + '"big'
    (path := clean.with_name("quote.csv")).write_text("\n".join(lines))
    with pytest.raises(InputError, match="row 6: a quote"):
        read_data(path)


@given(
    st.binary(max_size=200) | st.text('path,;"\n\r\tx\0', max_size=60).map(str.encode), st.sampled_from(["csv", "xlsx"])
)
def test_any_bytes_give_a_table_or_a_message(clean, content, suffix):
    (path := clean.with_name(f"fuzz.{suffix}")).write_bytes(content)
    try:
        assert "path" in read_table(path, ["path"]).columns
    except InputError as error:
        assert path.name in str(error)


def test_the_one_visible_sheet_with_photos_is_read(clean):
    lines, path = lines_of(clean), clean.with_name("sheets.xlsx")
    book = workbook(path, ("Old", lines[:3]), ("Notes", [["A note"]]), ("Photos", [["A title"], *lines]))
    with pytest.raises(InputError, match="'Old' and 'Photos' each list photos"):
        read_data(path)
    book["Old"].sheet_state, book.active = "hidden", 2
    book.save(path)
    assert read_data(path).samples == read_data(clean).samples


def test_merged_cells_stand_in_each_of_their_rows(clean):
    book = workbook(path := clean.with_name("merged.xlsx"), ("Photos", lines_of(clean)))
    for row in range(2, 14, 2):
        for column in "BC":
            book.active.merge_cells(f"{column}{row}:{column}{row + 1}")
    book.save(path)
    assert read_data(path).samples == read_data(clean).samples


ISIC_NAMES = {
    "melanoma": ("Malignant", "Melanoma Invasive", "MEL"),
    "nevus": ("Benign", "Nevus", "NV"),
    "bcc": ("Malignant", "Basal cell carcinoma", "BCC"),
}
ISIC_TABLES = {
    "archive": lambda id, group, names: {
        "isic_id": id,
        "diagnosis_1": names[0],
        "diagnosis_3": names[1],
        "patient_id": group,
    },
    "2018 and 2019": lambda id, group, names: {
        "image": id,
        **{name: float(name == names[2]) for name in ("MEL", "NV", "BCC", "UNK")},
        "lesion_id": group,
    },
    "2020": lambda id, group, names: {
        "image_name": id,
        "patient_id": group,
        "diagnosis": names[1],
        "target": int(names[2] == "MEL"),
    },
    "2024": lambda id, group, names: {
        "isic_id": id,
        "target": int(names[2] != "NV"),
        "patient_id": group,
        "iddx_1": names[0],
        "iddx_3": names[1],
    },
}


@pytest.mark.parametrize("layout", ISIC_TABLES.values(), ids=ISIC_TABLES)
def test_isics_tables(clean, layout):
    rows = [layout(row["path"][:-4], row["group"], ISIC_NAMES[row["label"]]) for row in read_rows(clean)]
    assert meaning(write_table(clean.with_name("isic.csv"), rows)) == meaning(clean)


def test_two_columns_that_could_be_the_label_are_both_named(clean):
    rows = [{"path": row["path"], "dx": row["label"], "histology": "nevus"} for row in read_rows(clean)]
    with pytest.raises(InputError, match="could be in dx or in histology"):
        read_data(write_table(clean.with_name("two.csv"), rows))
