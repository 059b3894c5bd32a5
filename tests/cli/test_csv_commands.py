"""The commands read delimited text as read_csv does."""

import warnings

import pytest

import gpmr
from tests.helpers.commands import invoke

pytestmark = pytest.mark.filterwarnings("ignore::gpmr.InputWarning")


def command(*arguments, **options):
    done = invoke(*arguments, **options)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("name;temp\nb c;1.5\na;-2\nb c;1234.5\n", []),
        ("Weather;\n\nb c;1,5\na;-2\n;\nb c;1.234,5", []),
        ('"b c";1.5\n"a";-2\nb c;1234.5\n', []),
        ("# by hand\rb c\t1.5\ra\t-2\r# more\rb c\t1234.5\r", []),
        ("x\ny\n1.5|0|b c\n-2|0|a\n1234.5|0|b c\n", ["--skip", 2, "--columns", "3,1"]),
    ],
)
def test_stats_reads_each_dialect_alike(write, text, options):
    expected = "a\t-2.0\t-2.0\t-2.0\nb c\t1.5\t618.0\t1234.5\n"
    assert command("stats", write(text), *options) == expected
    assert command("stats", "-", *options, input=text) == expected


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Points\n\nx;y\n1,5;2\n3;4.000,5\n", []),
        ('"x","y"\r"1.5","2"\r"3","4,000.5"\r', []),
        ("#x y\n  1.5   2\n  3 \t4000.5  \n", []),
        ("first x and y\n1.5 2\n3 4000.5\n", []),
        ("1.5\t2\n3\t4'000.5\n", ["--delimiter", "tab", "--thousands", "'"]),
    ],
)
def test_matmul_reads_each_dialect_alike(write, text, options):
    ones = write("1\n1\n", "ones.txt")
    assert command("matmul", write(text), ones, *options) == "3.5\n4003.5\n"


@pytest.mark.parametrize("top", ["", "name;temp\n"])
def test_stats_warns_of_a_last_row_that_may_be_a_total(write, top):
    warnings.simplefilter("always", gpmr.InputWarning)
    done = invoke("stats", write(top + "a;1\na;2\nTotal;3\n"))
    assert done.stderr.count("the last row, 'Total', may be a total") == 1
    assert done.stdout == "Total\t3.0\t3.0\t3.0\na\t1.0\t1.5\t2.0\n"


@pytest.mark.parametrize(
    ("name", "text", "flags", "expected"),
    [
        ("stats", "Total;3\na;1\n", [], "Total\t3.0\t3.0\t3.0\na\t1.0\t1.0\t1.0\n"),
        ("stats", "name;2024\na;1\n", ["--header"], "a\t1.0\t1.0\t1.0\n"),
        ("stats", '"\\"a\\", b",1\n', ["--escape", "\\"], '"a", b\t1.0\t1.0\t1.0\n'),
        ("stats", '"a\\tb\t1\n', ["--dialect", "gpmr-tsv"], '"a\\tb\t1.0\t1.0\t1.0\n'),
        ("count", "2024\n7\n", ["--header"], "7\t1\n"),
        ("count", "#a\t7\n", ["--dialect", "gpmr-tsv", "--columns", 2], "7\t1\n"),
        ("backlinks", 'ann\t"b\n#c\td\n', ["--dialect", "gpmr-tsv"], '"b\tann\nd\t#c\n'),
    ],
)
def test_flags_settle_what_the_options_of_read_csv_do(write, name, text, flags, expected):
    warnings.simplefilter("error", gpmr.InputWarning)
    assert command(name, write(text), *flags, "--device", "cpu") == expected


def test_only_some_files_have_a_header(write):
    paths = write("name;temp\na;1\n", "a.csv"), write("a;2\na;6\n", "b.csv")
    assert command("stats", *paths) == "a\t1.0\t3.0\t6.0\n"


def test_files_with_their_columns_in_another_order(write):
    paths = write("x,y\n0,1\n1,3\n", "a.csv"), write("y;x\n5;2\n7;3\n", "b.csv")
    assert command("kmeans", *paths, "-k", 1) == "4\t1.5\t4.0\n"
    with pytest.raises(gpmr.InputError, match="another order"):
        command("count", *paths, "--columns", 1)
    assert command("count", write("a,5\n1,5\n2,6\n"), "--columns", 2) == "5\t2\n6\t1\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("stats", "name;temp\nb;\na;1\n", "line 2: the number is missing"),
        ("stats", "a;about 1.5\nb;2\n", "line 1: .* a header or a row"),
        ("stats", "a;1,234\n", "--decimal '.' or --decimal ','"),
        ("stats", "a;1.5\nb;1,5\n", "line 2: cannot read 'b;1,5'.* --decimal ','"),
        ("stats", "a;1;2\n", "--columns chooses two"),
        ("count", "n\n1.234\n", "line 2: .* expected a whole number"),
        ("count", "n\n1,5\n2\n", "line 2: '1,5' could be one number or several"),
        ("count", "1\n0x1f\n", "line 2"),
        ("linreg", "x,y\n", "there are no rows"),
        ("linreg", "", "there are no rows"),
        ("stats", 'a;1\n"b\\"; c";2\n', r"line 2: .* --escape '\\' if"),
        ("linreg", "1,2\r3,4\n5,6\n", "one kind of ending"),
    ],
)
def test_what_is_unclear_is_refused(write, name, text, message):
    with pytest.raises(gpmr.InputError, match=message):
        command(name, write(text), "--device", "cpu")
