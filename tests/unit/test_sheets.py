import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry import sheets
from jobferry.errors import Refusal


def read(text, **options):
    return sheets.read(text, **options).rows


CLEAN = [{"sample": "007", "path": "é/1.fq"}, {"sample": "b 2", "path": "1.10"}]


@pytest.mark.parametrize(
    "text",
    [
        "sample,path\n007,é/1.fq\nb 2,1.10",
        "\ufeffsample,path\r\n007,é/1.fq\r\nb 2,1.10\r\n",
        "sample;path\r007;é/1.fq\rb 2;1.10\r",
        "sample\tpath\n007\té/1.fq\n\t\n\nb 2\t1.10\n",
        '"sample","path"\n"007","é/1.fq"\n,\n"b 2","1.10"\n',
        "Run 7 of May\nsample,path\n007,é/1.fq\nb 2,1.10\n",
        "Samples,\n,\nsample,path\n007,é/1.fq\nb 2,1.10\n",
        "Run 7, May;\nsample;path\n007;é/1.fq\nb 2;1.10\n",
        "Run 7, May\nsample,path\n007,é/1.fq\nb 2,1.10\n".replace("Run 7, May", '"Run 7, May",'),
        "sep=;\nsample;path\n007;é/1.fq\nb 2;1.10\n",
        '# samples of May, second batch\nsample,path\n007,é/1.fq\n# it\'s "a,""b\nb 2,1.10\n',
        "##fileformat=v1\n#sample\tpath\n007\té/1.fq\nb 2\t1.10\n",
        'sample, path\n007, "é/1.fq"\nb 2, 1.10\n',
        "sample , path\n007    , é/1.fq\nb 2    , 1.10\n",
        "[Header],\nDate,May\n[Reads]\n151\n[Data],\nsample,path\n007,é/1.fq\nb 2,1.10\n,\n",
        "[Header]\n[BCLConvert_Data]\nsample,path\n007,é/1.fq\nb 2,1.10\n[Cloud_Data]\nid,x\n007,y\n",
        " sample , path ,,\n007,é/1.fq,,\nb 2,1.10,,\n",
        ",sample,path\n,007,é/1.fq\n,b 2,1.10\n",
    ],
)
def test_a_sheet_as_people_save_it_gives_the_same_rows(text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("id\na\nb c\n", [{"id": "a"}, {"id": "b c"}]),
        ('id\n"a,b"\nc\n', [{"id": "a,b"}, {"id": "c"}]),
        ("id;size\na;1,5\nb;2,5\n", [{"id": "a", "size": "1,5"}, {"id": "b", "size": "2,5"}]),
        ("Sample ID,read-1\na,\n", [{"Sample_ID": "a", "read_1": ""}]),
        ("Sample ID,kind\na,b\nc,d\n", [{"Sample_ID": "a", "kind": "b"}, {"Sample_ID": "c", "kind": "d"}]),
        ("Sample ID\nS1\nS2\n", [{"Sample_ID": "S1"}, {"Sample_ID": "S2"}]),
        ("id\tb\tc\n1\t2\n", [{"id": "1", "b": "2", "c": ""}]),
        ("#SampleID\tb\n#q2:types\tnumeric\n#old\t1\ns1\t2\n", [{"SampleID": "s1", "b": "2"}]),
        (
            "Run,GEO_Accession (exp),5' µ,Größe,%\na,b,c,d,e",
            [{"Run": "a", "GEO_Accession_exp": "b", "_5": "c", "Gro_e": "d", "column_5": "e"}],
        ),
        (",sample,b\n0,a,c\n", [{"column_1": "0", "sample": "a", "b": "c"}]),
        ('id,b\n"# old, bad",\na,1\n', [{"id": "a", "b": "1"}]),
        ("May\n#SampleID\tb\ns1\t2\n", [{"SampleID": "s1", "b": "2"}]),
        ("rate,seed\n0.1,7\n", [{"rate": "0.1", "seed": "7"}]),
        ("id,note\na, b\n", [{"id": "a", "note": " b"}]),
        ('id,note\n"#1","a\n# b"\n', [{"id": "#1", "note": "a\n# b"}]),
    ],
)
def test_other_shapes(text, rows):
    assert read(text) == rows


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs a header"),
        ("SRR0000001\nSRR0000002\nSRR0000003\n", "no header: row 1.*itemsFrom.columns"),
        ("liver\nbrain\n", "no header"),
        ("id,mass\n,mg\na,1\n", "Row 2 may hold units"),
        ("id,mass\n-,(mg)\na,1\n", "Row 2 may hold units"),
        ("id,mass\na,1\nTotal,1\n", "Row 3 may hold totals"),
        ("id,mass\na,1\nb,1\n,2\n", "Row 4 may hold totals"),
        ("sample_A\nsample_B\n", "no header"),
        ("s1,NA\ns2,3\n", "no header"),
        ("a,sample\nb,control\nc,sample\n", "no header"),
        ("# id,b\ns1,x\ns2,y,z\n", "Row 3 does not fit"),
        ("Run,7\nsample,path\n1,a.fq\n", "Row 1 could be the header"),
        ("sample\tfq1\n#bad_run\tb.fq\ns1\ta.fq\n", "Row 2 begins with '#bad_run'.*itemsFrom.comment"),
        ("id,b\n1,2\nid,b\n3,4\n", "Row 3 repeats the header"),
        ("[Header]\na,b\n[Reads]\n1\n", "needs one section"),
        ("[Header]\n\n[Data]\nid,b\n1,2,3\n", "Row 5 does not fit"),
        ("Samples, batch 3\nsample,path\n1,a.fq\n", "Row 1 could be the header"),
        ("a,b\n", "needs a header"),
        ("id,b\n1,2\n\n3\n", "Row 4 does not fit"),
        ("a,b\n1,2,3\n", "Row 2 does not fit"),
        ('a,b\n1,"2\n3,4\n', "Row 2 has a quote"),
        ("a,a\n1,2\n", "a is named twice"),
        ("1,2\n3,4\n", "no header"),
        ("a,JOBFERRY_INDEX\n1,2\n", "cannot name a variable"),
        ("id,b\n1,\0\n", "b in row 2 has a NUL"),
        ("id\nx\na,b\nc,d\n", "Row 3 has several cells"),
        ("id\na,b\nc,d\n", "Row 1"),
        ('sample\tt\nS1\tliver\nS2\t"\nS3\t"\nS4\tbrain\n', "Row 3 has a lone quote"),
        ("Blank,water,ND\nS2,brain,4.5\nS3,liver,5.5\n", "no header"),
        ("id,PATH\na,b\n", "column PATH"),
        ("s1,patient\ns2,control\ns3,control\n", "no header"),
        ("\ufeffsample,t\nS1,a\n\ufeffSample,T\nS2,b\n", "Row 3 repeats"),
        ("sample,n,t\nS1,1,a\nS2,2,b\nExported by LIMS,,\n", "Row 4 may be a footer"),
        ("sample,reads\nS1,10\nS2,20\n\nprimer,seq\nP1,ACGT\n", "Row 5 may be the header of a second"),
        ("sample,t\n------,---\nS1,a\n", "Row 2 may hold units"),
        ("a\n" + "1\n" * 100_001, "more than 100000 rows"),
    ],
    ids=lambda value: value[:20],
)
def test_a_sheet_that_is_unclear_names_the_row_and_the_cause(text, words):
    with pytest.raises(Refusal, match=words):
        read(text)


@pytest.mark.parametrize(
    ("text", "options", "cells"),
    [
        ("SRR1\nSRR2\na,b\n", {"columns": ["RUN"]}, ["SRR1", "SRR2", "a,b"]),
        ("s1, a.fq\ns2, b.fq\n", {"columns": ["A", "B"]}, ["s1", "a.fq", "s2", "b.fq"]),
        ("s1,patient\ns2,control\n", {"columns": ["A", "B"]}, ["s1", "patient", "s2", "control"]),
        ("who,readCount\nA,5\n", {}, ["A", "5"]),
        ("Tissue\nliver\n", {"columns": ["TISSUE"]}, ["liver"]),
        ("tissue\nliver\n", {"was_read": True}, ["liver"]),
        ("tissue\nliver\n", {"used": {"tissue"}}, ["liver"]),
        ("sample\tfq1\n#bad\tb\ns1\ta\n", {"comment": "#"}, ["s1", "a"]),
        ("sample\tfq1\n#bad\tb\ns1\ta\n", {"comment": ""}, ["#bad", "b", "s1", "a"]),
        ("id\na\nTotal\n", {"comment": ""}, ["a", "Total"]),
        ("// old\nsample\n#1\n//s2\n", {"comment": "//"}, ["#1"]),
    ],
)
def test_the_fields_and_the_jobs_variables_settle_what_is_unclear(text, options, cells):
    assert [cell for row in read(text, **options) for cell in row.values()] == cells


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sample,path\nc,d\n", "looks like a header"),
        ("May,7\nA,B\na,b\n", "Row 2 is the header"),
        ("#a,b\nc,d", "comment"),
    ],
)
def test_columns_turn_no_header_or_comment_into_a_sample(text, words):
    with pytest.raises(Refusal, match=words):
        read(text, columns=["A", "B"])


def test_the_note_names_the_variables_and_the_rows_that_are_left_out():
    note = sheets.read("May,\n# a\nRun,b (c)\n1,2\n# 3,4\n").note
    assert (
        note == "The sheet has 1 row, with the variables Run, b_c. Left out as titles or comments: rows 1-2,5"
    )


@given(
    st.lists(st.from_regex(r"(SRR|s|mouse_)[0-9]{1,4}(\.fq)?", fullmatch=True), min_size=1, max_size=6),
    st.booleans(),
)
def test_a_list_without_a_header_never_loses_its_first_sample(samples, has_numbers):
    text = "".join(f"{one},{n}\n" if has_numbers else f"{one}\n" for n, one in enumerate(samples))
    with pytest.raises(Refusal, match="header"):
        read(text)
    assert [row["A"] for row in read(text, columns=["A", "B"][: 1 + has_numbers])] == samples


CELLS = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=8)


@given(
    st.lists(st.tuples(CELLS.filter(str.strip), CELLS, CELLS), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_cells_stay_text(rows, separator):
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator).writerows([("a", "b", "c"), *rows])
    assert [tuple(row.values()) for row in read(saved.getvalue(), used={*"abc"}, comment="")] == rows


def test_an_item_that_yaml_made_a_number_is_refused():
    assert sheets.from_items([{"A": "1"}, {}]) == [{"A": "1"}, {}]
    with pytest.raises(Refusal, match=r"items\[1\], A is not text"):
        sheets.from_items([{"A": "1"}, {"A": 7}])
