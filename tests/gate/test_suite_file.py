"""A suite file gives the same checks however an editor saved it, or one line that says where it is wrong."""

import pytest

SUITE = """\
[variables]
word = "hello"

[[check]]
name = "first"
command = ["sh", "-c", 'test "$${0}" = hello', "${word}"]
schedules = 1
"""


@pytest.mark.parametrize(
    "saved",
    [SUITE, "\ufeff" + SUITE, SUITE.replace("\n", "\r\n"), "\ufeff" + SUITE.replace("\n", "\r\n").rstrip()],
    ids=["plain", "bom", "crlf", "bom-crlf-no-last-newline"],
)
def test_the_way_of_saving_makes_no_difference(rankle, tmp_path, saved):
    (tmp_path / "gate.toml").write_bytes(saved.encode())
    outcome = rankle("gate", cwd=tmp_path)
    assert outcome.status == 0, str(outcome)
    assert outcome.result["schedules"] == 1


def refusal(rankle, tmp_path, content, *arguments):
    (tmp_path / "gate.toml").write_bytes(content)
    outcome = rankle("gate", *arguments, cwd=tmp_path)
    assert outcome.status == 2, str(outcome)
    assert len(outcome.stderr.splitlines()) == 1
    assert not outcome.out.exists()
    return outcome.stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("shedules = 5", "unknown key 'shedules'"),
        ('"two\\nlines" = 5', "unknown key"),
        ("[extra]", "unknown key 'extra'"),
        ("expect = failure", ""),
        ('expect = "crash"', "cannot expect 'crash'"),
        ('names = ["x"]', "needs 'expect'"),
        ("time_limit = 90", "expected a string"),
        ('time_limit = "soon"', "soon"),
        ('options = "--gpus 2"', "expected a list"),
        ('options = ["--no-such-option"]', "--no-such-option"),
        ('options = ["--fault", "flood"]', "flood"),
        ('options = ["${missing}"]', "'missing' is not in [variables]"),
        ('kept = ["gone.schedule"]', "gone.schedule"),
        ("[[check]]", "has no 'name'"),
        ('[[check]]\nname = "first"\ncommand = ["true"]', "also called 'first'"),
    ],
)
def test_a_mistake_is_named_with_its_line(rankle, tmp_path, line, words, newline):
    message = refusal(rankle, tmp_path, f"\ufeff{SUITE}{line}\n".replace("\n", newline).encode())
    assert "gate.toml:8: " in message
    assert words in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "has no [[check]]"),
        (SUITE.encode("utf-16"), "UTF-16"),
        (SUITE.replace("[[check]]", "[check]").encode(), "two brackets"),
        (SUITE.replace('"first"', '"../up"').encode(), "gate.toml:5: "),
        (SUITE.replace("schedules = 1", "schedules = 0").encode(), "gate.toml:7: "),
    ],
)
def test_a_wrong_file_is_refused(rankle, tmp_path, content, words):
    assert words in refusal(rankle, tmp_path, content)


@pytest.mark.parametrize(
    "arguments", ["--only second", "--shard 0/2", "--shard 3/2", "--shard 1", "--shard 1/2x", "--set x=1", "--set word"]
)
def test_a_wrong_option_is_refused(rankle, tmp_path, arguments):
    assert arguments.split()[0] in refusal(rankle, tmp_path, SUITE.encode(), *arguments.split())
