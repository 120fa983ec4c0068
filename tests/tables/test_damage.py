"""A damaged row is refused by its line or left out with a note, and never misread."""

import pytest

from coeffit_client.errors import InputError
from tables.samples import numbers, table_of

ROWS = [f"{step}.25,{step + 10}.5625,{step + 20}.125e-05" for step in range(8)]


def with_row(at, row):
    return "\n".join(["t,u,v", *ROWS[:at], row, *ROWS[at + 1 :], ""])


@pytest.mark.parametrize("at", [0, 1, 4, 6])
@pytest.mark.parametrize(
    "row", ["3.25,23.125", "3,25,13.5,23.1", "3.25,13.5,23.14.25,14.5,24.1", "3.2S,13.5,23.1", '3.25,"13.5,23.1']
)
def test_a_damaged_row_is_refused_by_its_line(at, row):
    with pytest.raises(InputError, match=f"run.csv, line {at + 2}[:,]"):
        numbers(table_of(with_row(at, row)), "t")


def test_a_damaged_row_among_unsorted_rows_is_not_taken_for_a_header():
    with pytest.raises(InputError, match="line 4, column t"):
        numbers(table_of("t,u\n3,1\n1,2\nx,2\n0,3\n2,4\n5,1\n"), "t")


def test_a_spoilt_last_row_is_not_taken_for_a_footer():
    with pytest.raises(InputError, match=r"line 9, column t: '7\.2S' is not a number"):
        numbers(table_of(with_row(7, "7.2S,1,2")), "t")


def test_a_file_cut_anywhere_in_its_last_row_says_so_and_keeps_no_wrong_number():
    whole = with_row(7, ROWS[7])
    for lost in range(2, len(ROWS[7]) + 1):
        table = table_of(whole[:-lost])
        assert "line 9" in " ".join(table.notes[1:])
        for name, last in (("t", 7.25), ("u", 17.5625), ("v", None)):
            assert numbers(table, name)[7:] in ([], [last])


def test_a_last_row_with_no_line_end_is_kept_if_it_looks_whole():
    assert len(table_of("t,u\n0,1.25\n1,2.25\n2,3.25").notes) == 1
    table = table_of("t,u\n0,1.25\n1,2.25\n2,3.5")
    assert numbers(table, "u") == [1.25, 2.25, 3.5]
    assert "no line end" in table.notes[-1]


def test_closing_empty_cells_may_be_left_out_by_habit():
    table = table_of("t,u,v\n0,1,5\n1,2\n2,3,6\n3,4\n4,5,7\n")
    assert numbers(table, "v") == [5, None, 6, None, 7]
    assert "lines 3, 5" in table.notes[-1]


def test_a_short_row_among_single_spaces_cannot_be_placed():
    with pytest.raises(InputError, match="line 3: this row has 2 cells and the others have 3"):
        table_of("t u v\n0 1 2\n1 3\n2 3 4\n3 4 5\n")


@pytest.mark.parametrize("rows", ["0,5,1,2\n1,5,2,2\n", "0,1\n1,2,5\n2,3\n"])
def test_commas_as_both_delimiter_and_decimal_sign_are_refused(rows):
    with pytest.raises(InputError, match="cells"):
        table_of(f"t,u\n{rows}")
