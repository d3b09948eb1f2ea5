import csv
import io
import json
import random
import struct
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import pytest

from mejaj.core.errors import DataError
from mejaj.datamodules.files.tables.spreadsheets import read_table

NOTES = ["ok", "well, yes", 'she said "no"', "a;b", "two\nlines", "one, two\nthree, four, five, six", "রাগ", "5", "x|y"]


def random_rows(rng, notes=NOTES):
    rows = [["audio", "label", "speaker", "note"]]
    for n in range(rng.randint(3, 20)):
        rows.append([f"clips/{n}.wav", rng.choice(["sad", "angry"]), f"0{n % 4}", rng.choice(notes)])
    order = rng.sample(range(4), 4)
    return [[row[place] for place in order] for row in rows]


def write_text(path, rows, rng):
    text = io.StringIO()
    quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=ending).writerows(rows)
    path.write_bytes(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))


def write_xlsx(path, rows, rng=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def write_ods(path, rows, rng):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    quoted = {'"': "&quot;", "\n": "&#10;"}
    cells = ("".join(cell.format(escape(text, quoted)) for text in row) for row in rows)
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<office:body><table:table table:name="s">{body}</table:table></office:body>')


def write_xls(path, rows, rng):
    """Excel 97's records, as the one stream of a compound file with sectors of 512 bytes."""

    def record(kind, content=b""):
        return struct.pack("<HH", kind, len(content)) + content

    def part(kind, records):
        return record(0x809, struct.pack("<HH12x", 0x600, kind)) + records + record(0xA)

    def entry(name, kind, child, start, size):
        name = (name + "\0").encode("utf-16-le")
        return struct.pack("<64sHBBiii36xiQ", name, len(name), kind, 1, -1, -1, child, start, size)

    cells = b"".join(
        record(0x204, struct.pack("<HHHHB", row, column, 0, len(text), 1) + text.encode("utf-16-le"))
        for row, texts in enumerate(rows)
        for column, text in enumerate(texts)
    )
    stream = (part(5, record(0x85, struct.pack("<IHBBc", 37, 0, 1, 0, b"s"))) + part(16, cells)).ljust(8192, b"\0")
    header = struct.pack(
        "<8s16x5H6x9i", bytes.fromhex("d0cf11e0a1b11ae1"), 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, -2, 0, -2, 0
    )
    sectors = struct.pack("<18i", -3, -2, *range(3, 18), -2)
    folder = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, len(stream))
    blocks = (header + bytes(4)).ljust(512, b"\xff"), sectors.ljust(512, b"\xff"), folder.ljust(512, b"\0"), stream
    path.write_bytes(b"".join(blocks))


def cells_of(path):
    table = read_table(path)
    return [list(table), *table.to_numpy().tolist()]


@pytest.mark.parametrize(
    ("name", "write", "count"),
    [("t.csv", write_text, 200), ("t.xlsx", write_xlsx, 5), ("t.ods", write_ods, 10), ("t.XLS", write_xls, 10)],
)
def test_a_table_in_any_form_gives_its_cells(tmp_path, name, write, count):
    for rng in map(random.Random, range(count)):
        rows = random_rows(rng)
        saved = [[f" {text} " if rng.random() < 0.1 else text for text in row] for row in rows]
        saved.insert(rng.randint(1, len(rows)), [""] * 4)
        write(tmp_path / name, rng.choice([[], [["My corpus"], [""]]]) + saved, rng)
        assert cells_of(tmp_path / name) == rows


def test_stray_quotes_never_cost_a_row(tmp_path):
    for rng in map(random.Random, range(400)):
        rows, delimiter = random_rows(rng, ["ok", "sounds shy", "Yes."]), rng.choice(",;\t")
        saved, column = [list(row) for row in rows], rng.randrange(4)
        for row in rng.sample(saved[1:], rng.randint(1, 3)):
            row[column] = rng.choice(['"{}', '{}"', '"{}" {}']).format(row[column], "")
        (tmp_path / "t.csv").write_text("\n".join(map(delimiter.join, saved)))
        assert [[text.strip('" ') for text in row] for row in cells_of(tmp_path / "t.csv")] == rows


def test_a_stray_quote_among_cells_of_several_lines_is_named(tmp_path):
    (tmp_path / "t.csv").write_text('audio,label,note\na,sad,ok\nb,sad,"shy\nc,sad,ok\nd,sad,"two\nlines"\ne,sad,ok\n')
    with pytest.raises(DataError, match="row 3: a quote"):
        read_table(tmp_path / "t.csv")


def test_a_stray_quote_early_in_a_long_table(tmp_path):
    (tmp_path / "t.tsv").write_text('audio\ttext\na.wav\t"Well, no\n' + "b.wav\tYes, she said.\n" * 10_000)
    assert len(read_table(tmp_path / "t.tsv")) == 10_001


def test_texts_of_several_lines_are_not_taken_for_rows(tmp_path):
    (tmp_path / "t.csv").write_text('text,label\n"Hi, you\nthere",sad\n"1,000 days\nago",happy\nNo.,sad\n')
    assert read_table(tmp_path / "t.csv")["text"].tolist() == ["Hi, you\nthere", "1,000 days\nago", "No."]


@pytest.mark.parametrize(("last", "rows"), [("Total,3.5", 2), ("Mean,1.75", 2), ("```", 2), ("total,9", 3)])
def test_a_total_below_the_table_is_no_row(tmp_path, last, rows):
    (tmp_path / "t.csv").write_text(f"word,score\na,1\nb,2.5\n{last}\n")
    assert len(read_table(tmp_path / "t.csv")) == rows


def test_zero_bytes_and_a_header_that_fits_no_row(tmp_path):
    (tmp_path / "t.csv").write_text("audio,la\0bel,speaker\n,s\0ad")
    assert cells_of(tmp_path / "t.csv") == [["audio", "label", "speaker"], [None, "sad", None]]


def test_a_workbooks_errors_and_row_numbers_are_kept(tmp_path):
    write_xlsx(tmp_path / "t.xlsx", [[], ["audio", "start"], ["a", "#DIV/0!"], ["b", 3.0]])
    assert read_table(tmp_path / "t.xlsx")["start"].to_dict() == {3: "#DIV/0!", 4: "3"}


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.xlsx"])
def test_a_damaged_file_is_read_or_refused_with_a_message(tmp_path, name):
    path, refused = tmp_path / name, 0
    for rng in map(random.Random, range(40)):
        rows = random_rows(rng)
        if name == "t.jsonl":
            path.write_text("".join(json.dumps(dict(zip(rows[0], row, strict=True))) + "\n" for row in rows[1:]))
        else:
            (write_text if name == "t.csv" else write_xlsx)(path, rows, rng)
        content, place = path.read_bytes(), rng.randrange(path.stat().st_size)
        path.write_bytes(content[:place] + rng.randbytes(3) + content[place + rng.choice([3, 10**6]) :])
        try:
            assert len(read_table(path)) <= len(rows)
        except DataError as error:
            refused += name in str(error)
    assert refused
