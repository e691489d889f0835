import itertools
import keyword

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from constraints import Rule, RuleError

KINDS = {
    "words": "number",
    "score": "number",
    "loud": "flag",
    "rushed": "flag",
    "state": "category",
}
SITUATION = {"words": 4, "score": 0.5, "loud": True, "rushed": False, "state": "ask"}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("words >= 3", True),
        ("1 < words < 4", False),
        ('state in ["ask", "greet"] and not rushed', True),
        ("words not in (1, -2, 4)", False),
        ("words * score - 1 == 1 and words % 3 == 1 and -words < 0", True),
        ("loud == 1 and rushed == false", True),
        ("rushed or\n   words / 2 > 1", True),
        ('state != "a # b"', True),
        ("true", True),
    ],
)
def test_rules_mean_what_they_say(text, holds):
    assert Rule(text, KINDS).holds(SITUATION) is holds


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        ("score > 0 and wrods > 3", "Did you mean `words`", "wrods"),
        ('state == "é" and words == "x"', "a number is needed", '"x"'),
        ("state > 3", "this is a category", "state"),
        ("words", "a condition", "words"),
        ("loud and words + 1", "a condition", "words + 1"),
        ('words in [1, "a"]', "a number is needed", '"a"'),
        ("words in score", "needs a list", "score"),
        ("words >= >= 3", "not a rule", ">= 3"),
        ("words ** 9 ** 9 > 1", "not allowed", "words"),
        ('__import__("os").system("true")', "not allowed", "__import__"),
        ("loud and words.real > 1", "not allowed", "words.real"),
        ("[x for x in (1,)] == 1", "not allowed", "[x"),
        ("(lambda: 1)() == 1", "not allowed", "(lambda"),
        ('"a" * 99999 == state', "a number is needed", '"a"'),
        ("words is 3", "use ==", "words"),
        ("loud # why\n and rushed", "comment", "# why"),
    ],
)
def test_an_error_points_at_its_place(text, message, place):
    with pytest.raises(RuleError, match=message) as raised:
        Rule(text, KINDS)
    shown, caret = str(raised.value).splitlines()[-2:]
    assert shown[caret.index("^") :].startswith(place)


@pytest.mark.parametrize(
    "text",
    ["not " * 400 + "loud", "(" * 900 + "loud" + ")" * 900, "loud or " * 999 + "loud", "\0", ""],
)
def test_rules_past_the_limits_are_refused(text):
    with pytest.raises(RuleError):
        Rule(text, KINDS)


def test_a_missing_feature_matters_only_where_the_answer_depends_on_it():
    assert Rule("words > 3 or loud", KINDS).holds({"loud": True})
    assert Rule("not (words > 3 and loud)", KINDS).holds({"loud": False})
    assert Rule("not words > 3", KINDS).objection({}) == "needs not words > 3 (missing: words)"
    assert "division by zero" in Rule("1 / words > 0", KINDS).objection({"words": 0})


numbers = st.recursive(
    st.sampled_from(["words", "score", "2", "0.5"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
    max_leaves=4,
)
conditions = st.recursive(
    st.sampled_from(["loud", "rushed", "state in ['ask', 'x']"])
    | st.builds(
        "{} {} {}".format, numbers, st.sampled_from(["<", "<=", "==", "!=", ">", ">="]), numbers
    ),
    lambda inner: (
        st.builds("(not {})".format, inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=6,
)
VALUES = {
    "words": [0, 2],
    "score": [0.5, 3.0],
    "loud": [True, False],
    "rushed": [True, False],
    "state": ["ask", "y"],
}


@given(
    conditions,
    st.fixed_dictionaries({}, optional={name: st.sampled_from(v) for name, v in VALUES.items()}),
)
def test_python_agrees_however_the_missing_features_turn_out(text, known):
    rule = Rule(text, KINDS)
    completions = [
        dict(zip(VALUES, values, strict=True)) | known
        for values in itertools.product(*VALUES.values())
    ]
    answers = [bool(eval(text, {}, features)) for features in completions]
    assert [rule.holds(features) for features in completions] == answers
    assert not rule.holds(known) or all(answers)


TOKENS = [
    *KINDS,
    *"()[]{},:.+-*/%<=!'\"\\#0",
    "**",
    "==",
    "1e999",
    "9j",
    "b''",
    "f'{",
    *keyword.kwlist,
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(TOKENS), max_size=9).map(" ".join) | st.text(max_size=30))
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_any_text_is_either_a_working_rule_or_a_rule_error(text):
    try:
        rule = Rule(text, KINDS)
    except RuleError as error:
        assert str(error).endswith("^")
    else:
        assert rule.holds(SITUATION) == (rule.objection(SITUATION) is None)
