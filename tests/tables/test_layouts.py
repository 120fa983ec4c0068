"""Finding the table in a file as people save it."""

import itertools
import random

import pytest

from coeffit_client.errors import InputError
from tables.samples import names, numbers, table_of

ROWS = "0,1.5\n1,2.5\n2,3.5\n3,4.5\n"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"t,u\n{ROWS}", [2, 3, 4, 5]),
        (f"Cooling, run 1\nt,u\n{ROWS}", [3, 4, 5, 6]),
        (f"Gain,2\nDate,2026-01-01\nOperator,Kim\nt,u\n{ROWS}", [5, 6, 7, 8]),
        (f"sep=,\n# t,u\n{ROWS}", [3, 4, 5, 6]),
        (f"t,u\n# probe, left\n{ROWS}", [3, 4, 5, 6]),
        (f"t,u\n[s],[m]\n{ROWS}", [3, 4, 5, 6]),
        (f"t,u\ns,1\n{ROWS}", [3, 4, 5, 6]),
        (f"t,u\n\nseconds,furlongs\n\n{ROWS}", [5, 6, 7, 8]),
        (f"clock,probe\nt,u\n---,---\n{ROWS}", [4, 5, 6, 7]),
        (f"t,u\n{ROWS}Mean,3\nSD,1\n\nExported 2026\n", [2, 3, 4, 5]),
        (f"t,u\n{ROWS}\n4\n", [2, 3, 4, 5]),
        (f"t,u\n{ROWS},\n,\n\x1a", [2, 3, 4, 5]),
        (f"volts,counts\n1,10\n2,20\n\nt,u\n{ROWS}", [6, 7, 8, 9]),
        ("t,u\n0,1.5\n1,2.5\nt,u\n2,3.5\nsensor off\n3,4.5\n", [2, 3, 5, 7]),
        ("t,u\n0,1.5\n#1,9\n1,2.5\n\0\0\0\0\n2,3.5\n3,4.5\n", [2, 4, 6, 7]),
        ('t,u,note\n0,1.5,"two\nlines"\n1,2.5,5" pipe\n2,3.5,ok, fine\n3,4.5,\n', [2, 4, 5, 6]),
        ("t\t\tu\n0\t\t1.5\n1.00000000\t2.5\n2\t\t3.5\n3\t\t4.5\n", [2, 3, 4, 5]),
        (
            "Data: 1 response\n  3 steps\nModel: 2 terms\n  3 steps\n b1 = 500 250\n\n"
            "Data:  u  t\n 1.5E0  0\n 2.5E0  1\n 3.5E0  2\n 4.5E0  3\n",
            [8, 9, 10, 11],
        ),
        (
            '"logger","site","7"\n"id","t","u"\n"","s","degC"\n"","","Avg"\n'
            + "".join(f"A,{row}\n" for row in ROWS.split()),
            [5, 6, 7, 8],
        ),
    ],
)
def test_the_table_is_found_and_its_lines_are_right(text, lines):
    table = table_of(text)
    assert numbers(table, "t") == [0, 1, 2, 3]
    assert numbers(table, "u") == [1.5, 2.5, 3.5, 4.5]
    assert table.lines.tolist() == lines


def dressed(chance, header, rows):
    """The rows as some program or person might save them, and the line that each lands on."""
    delimiter = chance.choice([",", ", ", ";", "\t", " ", "   "])
    if delimiter[0] != "," and chance.random() < 0.5:
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    spaced = not delimiter.strip(" ")
    wrap = '"{}"' if chance.random() < 0.2 else chance.choice(["{}", "{:>26}"])
    ending = "" if spaced else chance.choice(["", delimiter])

    def join(cells):
        return delimiter.join(map(wrap.format, cells)) + ending

    lines = chance.sample(
        ["Trial 7 of 2026-03-01", "# gain 2.5", f"Operator:{delimiter}Kim", f"Rate{delimiter}100"],
        k=chance.randrange(4),
    )
    lines += [""] * chance.randrange(2) + [join(chance.choice([str, str.upper])(name) for name in header)]
    lines += [join(["s", "°C", "mV"][: len(header)])] * chance.randrange(2)
    landed = []
    for row in rows:
        lines += chance.choices([[], [""], ["# moved the probe"]], [20, 1, 1])[0]
        lines.append(join(row))
        landed.append(len(lines))
    lines += chance.choice([[], ["", "End of file"], [join(["Mean", *rows[0][1:]])]])
    text = "".join(
        line + end for line, end in zip(lines, itertools.repeat(chance.choice(["\n", "\r\n", "\r", "\r\r\n"])))
    )
    return text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), landed


@pytest.mark.parametrize("seed", range(4))
def test_any_dressing_gives_the_clean_numbers_exactly(seed):
    chance = random.Random(seed)
    for _ in range(100):
        header = ["time", "heat°", "drop"][: chance.choice([2, 3])]
        scale = 10.0 ** chance.randrange(-9, 9)
        rows = [[step / 4, *(chance.gauss(0, scale) for _ in header[1:])] for step in range(chance.randrange(3, 20))]
        content, lines = dressed(chance, header, [list(map(repr, row)) for row in rows])
        table = table_of(content)
        assert [numbers(table, name) for name in header] == [list(column) for column in zip(*rows, strict=True)], (
            content
        )
        assert table.lines.tolist() == lines, content


def test_notes_account_for_every_line():
    table = table_of("Title\nt;u\ns;V\n0;1,5\nsensor off\n1;2,5\nMean;2\n")
    assert table.notes == (
        "Read 2 rows from lines 4-6 (semicolon-separated, names from line 2).",
        "Passed over above the rows: lines 1, 3.",
        "Passed over among the rows: line 5 ('sensor off').",
        "Passed over below the rows: line 7 ('Mean;2').",
        "The decimal sign is a comma.",
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t,0.1,0.2\n0,1,2\n1,2,3\n", ["t", "0.1", "0.2"]),
        (f"Run 1,Kim\nday,P\n{ROWS}", ["day", "P"]),
        (f"Gain,2.5\nday,V\n{ROWS}", ["day", "V"]),
        (f"T,t\nK,s\n{ROWS}", ["T", "t"]),
        (",t,u\n0,0,1\n1,1,2\n", ["column 1", "t", "u"]),
        ("date time T\n2026-01-01 00:00:00 1.5\n2026-01-01 00:01:00 2.5\n", ["date", "time", "T"]),
        ("when  T (°C)\n2026-01-01 00:00:00  1.5\n2026-01-01 00:01:00  2.5\n", ["when", "T (°C)"]),
    ],
)
def test_names(text, expected):
    assert names(table_of(text)) == expected


def test_gaps_in_aligned_columns_are_empty_cells():
    table = table_of(
        "Time (s)   Room temp   dose\n     0.0        1.50    100\n     1.0        2.50\n     2.0                  5\n"
    )
    assert numbers(table, "Room temp") == [1.5, 2.5, None]
    assert numbers(table, "dose") == [100, None, 5]


def test_a_negative_reading_after_a_timestamp_is_not_its_zone():
    assert numbers(table_of("when T\n2026-01-05 00:00:00 10\n2026-01-05 00:01:00 -6\n"), "T") == [10, -6]


def test_a_remark_among_unsorted_rows_does_not_start_a_second_table():
    assert numbers(table_of("t,u\n2,1\n9,1\n5,1\n# pause\n0,1\n7,1\n"), "t") == [2, 9, 5, 0, 7]


def test_a_last_dose_after_an_empty_row_is_not_a_footer():
    table = table_of("t,u,dose\n0,1,\n1,2,\n2,3,\n3,4,\n\n4,,50\n\n5,,\n")
    assert numbers(table, "dose") == [None, None, None, None, 50, None]


def test_spaces_with_decimal_commas_that_look_like_thousands():
    assert numbers(table_of("t u\n0,00 290,4\n0,50 152,6\n1,00 215,1\n"), "u") == [290.4, 152.6, 215.1]


@pytest.mark.parametrize("between", ["t,v", "x,y", "# t,v", "\nt,v"])
def test_rows_under_other_names_never_join_the_table_even_if_the_time_runs_on(between):
    header = "# t,u" if "#" in between else "t,u"
    with pytest.raises(InputError, match="2 tables"):
        table_of(f"{header}\n{ROWS}{between}\n4,100\n5,200\n")


def test_settings_beside_the_samples_and_no_header():
    text = "Length,4,,-0.2,-8.6,\nSource,CH2,,-0.1,-8.4,\n,,,00.0,-8.2,\n,,,00.1,-8.0,\n,,,00.2,-7.8,\n"
    with pytest.raises(InputError, match=r"no header: name its 5 columns, in order, with read\.columns"):
        numbers(table_of(text), "t")
    with pytest.raises(InputError, match=r"read\.columns: there are 2 names, but run\.csv has 5 columns"):
        table_of(text, columns=("t", "u"))
    assert numbers(table_of(text, columns=("a", "b", "c", "t", "u")), "u") == [-8.6, -8.4, -8.2, -8.0, -7.8]


@pytest.mark.parametrize("between", ["t,u", "x,y", "Run 2", "# run 2"])
def test_two_tables_are_refused_with_the_skips_that_choose_one(between):
    text = f"t,u\n{ROWS}{between}\n{ROWS}"
    second = 5 if "," in between else 6
    with pytest.raises(InputError, match=rf"2 tables; choose one with read\.skip: 0 for lines 1-5, {second} for"):
        table_of(text)
    assert table_of(text, skip=0).lines.tolist() == [2, 3, 4, 5]
    assert table_of(text, skip=second).lines.tolist() == [7, 8, 9, 10]


@pytest.mark.parametrize("labels", ["A A A B B B", "1 1 1 2 2 2", "#1 #1 #1 #2 #2 #2", "min min min max max max"])
def test_joined_files_with_a_run_column_are_one_table(labels):
    rows = [f"{label},{step % 3},1" for step, label in enumerate(labels.split())]
    table = table_of("\n".join(["run,t,u", *rows[:3], "run,t,u", *rows[3:], ""]))
    assert numbers(table, "t") == [0, 1, 2, 0, 1, 2]


def test_closing_rows_with_a_word_for_a_label_are_not_a_footer():
    table = table_of("well,t,u\n1,0,1\n2,0,2\n3,0,3\n4,0,4\nblank,0,5\nblank,1,6\n")
    assert numbers(table, "u") == [1, 2, 3, 4, 5, 6]
