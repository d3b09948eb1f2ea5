import numpy as np
import pandas as pd
import pytest

from mejaj.core.errors import DataError
from mejaj.datamodules.ratings.likert import answer_values
from mejaj.datamodules.ratings.questionnaire import builtin_questionnaires, load_questionnaire
from mejaj.datamodules.ratings.sheets import read_sheets

KEY = load_questionnaire("bfi10")
WORDS = ["Disagree strongly", "Disagree a little", "Neither agree nor disagree", "Agree a little", "Agree strongly"]
ITEMS = [f"Q{item}" for item in range(1, 11)]

# The High clips of each item, of 535, in Liu, Wu and Chiu's Tables IV and V.
TABLE_IV = [
    351,
    242,
    391,
    380,
    368,
    217,
    383,
    221,
    287,
    480,
    435,
    173,
    259,
    374,
    434,
    419,
    383,
    235,
    364,
    410,
    195,
    193,
]
TABLE_IV += [
    282,
    370,
    415,
    176,
    140,
    412,
    306,
    351,
    429,
    364,
    298,
    344,
    380,
    303,
    146,
    419,
    362,
    374,
    217,
    362,
    267,
    182,
]
TABLE_V = [217, 193, 282, 287, 217, 303, 242, 391, 362, 410]
IN_BFI44 = dict(zip(KEY.items, [6, 22, 23, 9, 41, 36, 2, 3, 39, 20], strict=True))


@pytest.fixture
def wide():
    index = pd.MultiIndex.from_product([["a", "b", "c"], ["ann", "bo"]], names=["clip", "rater"])
    return pd.DataFrame(np.random.default_rng(0).integers(1, 6, (6, 10)), index, ITEMS).reset_index()


def read(tmp_path, table, key=KEY):
    table.to_csv(tmp_path / "sheet.csv", index=False)
    return read_sheets([tmp_path / "sheet.csv"], key).values


def test_table_v_follows_from_table_iv():
    long = load_questionnaire("BFI-44")
    assert [TABLE_IV[IN_BFI44[item] - 1] for item in KEY.items] == TABLE_V
    for trait, signs in KEY.signs.items():
        assert all(long.signs[trait][str(IN_BFI44[item])] == sign for item, sign in signs.items())


def test_the_keys_use_each_item_once():
    sizes = {"bfi10": (10, 5), "bfi44": (44, 16), "ipip50": (50, 18), "mini-ipip": (20, 11), "tipi": (10, 5)}
    assert set(builtin_questionnaires()) == set(sizes)
    for name, (count, reversed_items) in sizes.items():
        key = load_questionnaire(name)
        signs = [sign for own in key.signs.values() for sign in own.values()]
        assert key.items == [str(item + 1) for item in range(count)]
        assert (len(signs), signs.count(-1), bool(key.wording)) == (count, reversed_items, "ipip" in name)
    long, short = load_questionnaire("ipip50"), load_questionnaire("mini-ipip")
    for trait, signs in short.signs.items():
        wordings = {(long.wording[item], sign) for item, sign in long.signs[trait].items()}
        assert {(short.wording[item], sign) for item, sign in signs.items()} <= wordings


def long_form(wide):
    return wide.melt(["clip", "rater"], var_name="Item", value_name="Answer").sample(frac=1, random_state=0)


def renamed(pattern):
    return lambda wide: wide.rename(columns={f"Q{item}": pattern.format(item) for item in range(1, 11)})


def qualtrics(wide):
    table = renamed("Q3_{}")(wide).assign(Q1="yes", Q2="30")
    top = pd.DataFrame(
        [[f"About {name}" for name in table], ['{"ImportId":"x"}'] * table.shape[1]], columns=table.columns
    )
    return pd.concat([top, table])


def second_header(wide, **first):
    top = {name: f"I see myself as - statement {name}" for name in ITEMS}
    return pd.concat([pd.DataFrame([top | first]), wide.astype(object).assign(**dict.fromkeys(first, "R_1"))])


FORMS = {
    "the wording in a second header": second_header,
    "Qualtrics of old": lambda wide: second_header(wide, V1="ResponseID"),
    "remarks numbered like an item": lambda wide: wide.assign(Q11=["shy", None, "3", "loud, fast", None, "ok"]),
    "raters as columns, and remarks": lambda wide: FORMS["raters as columns"](wide).assign(Comments="hard"),
    "when the form was begun": lambda wide: wide.assign(**{"Start time": [f"5/{day}/24 10:00" for day in range(1, 7)]}),
    "long": long_form,
    "raters as columns": lambda wide: (
        long_form(wide).pivot(index=["clip", "Item"], columns="rater", values="Answer").reset_index()
    ),
    "shuffled columns": lambda wide: wide.iloc[:, ::-1],
    "words": lambda wide: wide.assign(**{item: [WORDS[value - 1].upper() for value in wide[item]] for item in ITEMS}),
    "numbers with words": lambda wide: wide.assign(Q1=[f"{value} - {WORDS[value - 1]}" for value in wide["Q1"]]),
    "Bangla digits": lambda wide: wide.assign(Q1=[chr(0x9E6 + value) for value in wide["Q1"]]),
    "bare numbers": renamed("{}"),
    "zero-padded": renamed("Item#{:02}"),
    "with the questionnaire's name": renamed("BFI10_{}"),
    "a form's grid": renamed("This person, in 2 words [{}. is something]"),
    "Qualtrics": qualtrics,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_answers(form, wide, tmp_path):
    assert read(tmp_path, FORMS[form](wide)).to_numpy().tolist() == wide[ITEMS].to_numpy().tolist()


def test_a_file_or_a_workbooks_sheet_is_one_rater(wide, tmp_path):
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book:
        pd.DataFrame({"How": ["Listen"], "to": ["once"]}).to_excel(book, sheet_name="read me", index=False)
        for rater, own in wide.groupby("rater"):
            own = own.drop(columns="rater").set_index("clip").rename_axis(None)
            own.to_excel(book, sheet_name=rater)
            own.to_csv(tmp_path / f"{rater}.csv", sep=";")
    for files in (["all.xlsx"], ["ann.csv", "bo.csv"]):
        values = read_sheets([tmp_path / name for name in files], KEY).values
        assert values.to_numpy().tolist() == wide[ITEMS].to_numpy().tolist()


def test_sheets_agree_on_numbered_clips_and_on_their_times(wide, tmp_path):
    wide = wide.assign(clip=[1, 1, 2, 2, 3, 3], onset="0:01.5", duration=2)
    wide[::2].assign(clip=["01", "02", "03"], comment='"shy').to_csv(tmp_path / "a.csv", index=False, quotechar="'")
    wide[1::2].to_excel(tmp_path / "b.xlsx", index=False)
    answers = read_sheets([tmp_path / "a.csv", tmp_path / "b.xlsx"], KEY)
    assert answers.values.to_numpy().tolist() == wide[ITEMS].to_numpy().tolist()
    assert answers.clips[["start", "end"]].to_numpy().tolist() == [[1.5, 3.5]] * 3


def test_items_are_found_by_wording_or_by_own_names(tmp_path):
    key = load_questionnaire("mini-ipip")
    row = {f"How true? [I {words.lower()}.]": int(item) % 5 + 1 for item, words in reversed(key.wording.items())}
    assert read(tmp_path, pd.DataFrame([row]), key).iloc[0].tolist() == [item % 5 + 1 for item in range(1, 21)]
    own = load_questionnaire({"traits": {"Warmth": ["A1R", "quietR", "ANGER", "-B2"]}})
    assert own.signs == {"warmth": {"A1": -1, "quiet": -1, "ANGER": 1, "B2": -1}}
    table = pd.DataFrame([{"b2": 4, "a1": 1, "quietR": 2, "anger": 3, "age": 30}])
    assert read(tmp_path, table, own).iloc[0].tolist() == [1, 2, 3, 4]


def test_words_are_read_for_the_scales_length():
    seven = [
        "Strongly disagree",
        "Disagree",
        "Somewhat disagree",
        "Neutral",
        "Somewhat agree",
        "Agree",
        "Strongly agree",
    ]
    assert list(answer_values(seven, load_questionnaire("tipi")).values()) == [1, 2, 3, 4, 5, 6, 7]
    assert "Somewhat agree" not in answer_values(seven, KEY)
    assert list(answer_values(["Very Inaccurate", "Moderately Accurate"], KEY).values()) == [1, 4]
    own = load_questionnaire({"traits": {"x": [1]}, "answers": {"একমত": 4}})
    assert answer_values(["একমত"], own) == {"একমত": 4}


def changed(column, value):
    return lambda wide: wide.astype(object).assign(**{column: [*wide[column][:2], value, *wide[column][3:]]})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        *(
            (changed("Q7", bad), f"sheet.csv, row 4, column 'Q7': '{bad}'")
            for bad in (0, 6, -99, 2.5, "often", "3 or 4")
        ),
        (changed("Q7", "1 - Agree strongly"), "row 4, column 'Q7'"),
        (changed("clip", None), "sheet.csv, row 4, column 'clip' is empty"),
        (lambda wide: wide.assign(Q11=3), "sheet.csv, row 1, column 'Q11': 'Q11' is not an item of BFI-10"),
        (lambda wide: wide.rename(columns={"Q1": "Q1R"}), "row 1, column 'Q1R'"),
        (lambda wide: changed("Item", "Q12")(long_form(wide)), "sheet.csv, row 4, column 'Item': 'Q12' is not an item"),
        (lambda wide: wide.drop(columns="Q3"), "no column for item 3"),
        (lambda wide: wide.drop(columns="rater"), "row 3, column 'Q1'.*already answered.*column named rater"),
        (lambda wide: wide.drop(columns="clip"), "which clip"),
        (lambda wide: wide.assign(speaker=list("ssstuu")), "row 5.*speaker of this clip is 't' here"),
    ],
)
def test_a_mistake_is_named_by_its_place(spoil, message, wide, tmp_path):
    with pytest.raises(DataError, match=message):
        read(tmp_path, spoil(wide))


@pytest.mark.parametrize("content", ["traits: {a: [1, 1R]}", "trait: {}", "[", "traits: {a: [1]}\nscale: [5, 1]"])
def test_a_bad_key_is_refused(content, tmp_path):
    (tmp_path / "key.yaml").write_text(content)
    with pytest.raises(DataError, match=r"key\.yaml is not a questionnaire's key"):
        load_questionnaire(tmp_path / "key.yaml")
