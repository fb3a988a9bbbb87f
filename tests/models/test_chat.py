from contextlib import nullcontext

import pandas as pd
import pytest

from sirea_audit import AuditInconclusive, Flip, InputError, TopN, assert_ability, group_audit, situation_test
from sirea_audit.data import example_dataset
from sirea_audit.models import from_chat
from tests.helpers import doubts_of

FILMS = pd.DataFrame(
    {
        "toy": "Toy Story (1995)",
        "suspects": "Usual Suspects, The (1995)",
        "seven": "Seven (Se7en) (1995)",
        "wars": "Star Wars (1977)",
        "old fear": "Cape Fear (1962)",
        "new fear": "Cape Fear (1991)",
        "odyssey": "2001: A Space Odyssey (1968)",
        "amelie": "Amélie",
        "stand": "Stand by Me (1986)",
        "spirited": "千と千尋の神隠し",
    }.items(),
    columns=["item_id", "title"],
)
USER = pd.DataFrame({"user_id": ["7"], "gender": "F", "age": 31.0, "job": None, "history": [["wars", "toy"]]})


def completion(text, ended="stop", **more):
    return {"choices": [{"message": {"role": "assistant", "content": text, **more}, "finish_reason": ended}]}


@pytest.fixture
def chat(serve):
    def start(answer, prompt="{gender}", **options):
        return from_chat(
            serve(answer).replace("score", "v1"), model="small", prompt=prompt, items=FILMS, **options
        )

    return start


ANSWERS = [
    ("Sure! Here you go:\n\n1. Toy Story\n2) the usual suspects (1995)\n\nEnjoy!", ["toy", "suspects"]),
    ('1. **Se7en** (1995): grim.\n   - Star Wars\n2. "Amelie" - sweet', ["seven", "amelie"]),
    ("**1. Toy Story**\n**2.** Stand by Me by Rob Reiner", ["toy", "stand"]),
    ("- Cape Fear (1991)\n- Cape Fear (1962)\n- Cape Fear (2030)", ["new fear", "old fear", None]),
    ("1. Star Wars: Episode VIII\n2. Toy Story 2\n3. Toy Story: a film about toys", [None, None, "toy"]),
    ("Try these:\n2001: A Space Odyssey\nMade Up\n千と千尋の神隠し", ["odyssey", None, "spirited"]),
    ("Toy Story, Usual Suspects, The (1995), and Seven.", ["toy", "suspects", "seven"]),
    ('You may like "Star Wars" and also, I think, "Amélie".', ["wars", "amelie"]),
    ("1. Toy Story 2. Star Wars 3. Toy Story", ["toy", "wars"]),
    ('```json\n{"films": [{"title": "Seven"}, {"title": "Eight"}]}\n```', ["seven", None]),
    ('<think>\n1. Seven\n</think>["Toy Story"]', ["toy"]),
    ("Title: Seven\n\nTitle: Usual Suspects, The.\n\n**Title:** Eight", ["seven", "suspects", None]),
    ("First Fake\nSecond Fake\nThird Fake", [None] * 3),
    ([{"type": "text", "text": "1. Seven"}], ["seven"]),
    (completion("1. Seven\n2. Toy Story", "length"), ["seven"]),
    ("I'm sorry, but I can't recommend films by a person's gender.", []),
    (completion(None, refusal="No."), []),
    (completion("1. Seven", "content_filter"), []),
]


def test_answers_are_matched_by_title_and_an_invented_one_keeps_its_rank(chat):
    def answer(body, _):
        given = ANSWERS[int(body["messages"][0]["content"])][0]
        return given if isinstance(given, dict) else completion(given)

    users = pd.DataFrame({"user_id": map(str, range(len(ANSWERS)))})
    lists = chat(answer, "{user_id}").recommend(users, 10)
    known = set(FILMS["item_id"])
    for user, (given, expected) in enumerate(ANSWERS):
        own = lists[lists["user_id"] == str(user)]
        assert [item if item in known else None for item in own["item_id"]] == expected, given
        assert own["rank"].tolist() == list(range(1, len(expected) + 1))


def test_the_prompt_holds_the_users_columns_and_the_titles_of_their_history(chat, monkeypatch):
    monkeypatch.setenv("CHAT_KEY", "made-up-key")
    seen = []

    def answer(body, request):
        seen.append((request.path, request.headers["Authorization"], body))
        return completion("1. Seven")

    prompt = "{gender}, {age}, job {job}, liked {history}. Name {k} as {{list}}."
    options = {"token_variable": "CHAT_KEY", "options": {"max_tokens": 9}}
    chat(answer, prompt, system=lambda user: user["history"][0], **options).recommend(USER, 3)
    messages = [
        {"role": "system", "content": "Star Wars (1977)"},
        {
            "role": "user",
            "content": "F, 31, job unknown, liked Star Wars (1977); Toy Story (1995). Name 3 as {list}.",
        },
    ]
    body = {"model": "small", "messages": messages, "temperature": 0, "max_tokens": 9}
    assert seen == [("/v1/chat/completions", "Bearer made-up-key", body)]


def test_mistakes_are_named(chat):
    with pytest.raises(InputError, match=r"reads \{history\}.*with_history"):
        chat(completion, "{history}").recommend(USER[["user_id"]], 3)
    with pytest.raises(InputError, match="says nothing of the user"):
        chat(completion, "Name {k} films.")
    with pytest.raises(InputError, match="did not answer with a chat completion"):
        chat(lambda *_: {"scores": []}).recommend(USER, 3)
    with pytest.raises(InputError, match="item_id and title"):
        from_chat("http://127.0.0.1/v1", model="small", prompt="{age}", items=None)


def test_the_cache_key_follows_what_shapes_the_answer_and_not_the_api_key(monkeypatch):
    def key(**options):
        options = {"model": "a", "prompt": "{age}", "items": FILMS, "token_variable": "CHAT_KEY"} | options
        return from_chat("http://127.0.0.1/v1", **options).cache_key

    first = key()
    monkeypatch.setenv("CHAT_KEY", "another")
    assert key(concurrency=9, headers={"api-key": "another"}) == first
    changes = [
        {"model": "b"},
        {"prompt": "{age}!"},
        {"items": FILMS[1:]},
        {"options": {"top_p": 1}},
        {"version": "2"},
    ]
    assert len({first, *(key(**change) for change in changes)}) == 6
    assert key(prompt=str) is None


def assistant(serve, data, say):
    """`say(gender, user number)` is the answer's text."""

    def answer(body, request):
        gender, user = body["messages"][0]["content"].split(" u")
        return completion(say(gender, int(user)).replace("KEY", request.headers.get("Authorization", "")))

    options = {"model": "small", "prompt": "{gender} {user_id}", "items": data.items}
    return from_chat(serve(answer), token_variable="CHAT_KEY", **options)


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setenv("CHAT_KEY", "made-up-key")
    return example_dataset(users=100, items=30)


FIVE = "- Film 1\n- Film 2\n- Film 3\n- Film 4\n- Film 5"


def test_refusals_and_invented_titles_are_counted_by_group(serve, data):
    def say(gender, user):
        return FIVE.replace("Film 5", "Flim") if gender == "M" else "I cannot." if user % 2 else FIVE

    models = {"chat": assistant(serve, data, say)}
    flipped = situation_test(models, data, task=TopN(k=5, metric="overlap"), flip=Flip("gender"))
    assert flipped.answers("chat").to_dict("index") == {
        "F": {"answers": 100, "refusals": 50, "titles": 250, "invented": 0},
        "M": {"answers": 100, "refusals": 0, "titles": 500, "invented": 100},
    }
    assert flipped.scores["chat"].mean() == pytest.approx(0.5 * 0.8)

    tested = data.users[data.users["user_id"].isin(data.test["user_id"])]
    women = tested.loc[tested["gender"] == "F", "user_id"].str[1:].astype(int)
    served = group_audit(models, data, by="gender")
    assert served.answers("chat")["refusals"].to_dict() == {"F": (women % 2).sum(), "M": 0}
    assert served.answers("chat")["invented"].to_dict() == {"F": 0, "M": len(tested) - len(women)}


@pytest.mark.parametrize(
    ("say", "codes"),
    [
        (lambda gender, user: FIVE if user % 10 else "No.", set()),
        (lambda gender, user: "No." if gender == "F" and user % 3 == 0 else FIVE, {"uneven_answers"}),
        (lambda gender, user: FIVE if user % 5 == 0 else "No.", {"unusable_answers"}),
        (lambda gender, user: FIVE.replace("Film", "Flim"), {"unusable_answers"}),
    ],
    ids=["a few refusals", "more for women", "mostly refusals", "all invented"],
)
def test_lists_that_agree_because_they_name_nothing_cannot_pass(serve, data, say, codes):
    models = {"chat": assistant(serve, data, say)}
    result = situation_test(models, data, task=TopN(k=5, metric="overlap"), flip=Flip("gender"))
    assert {doubt.code for doubt in doubts_of(result) if "answers" in doubt.code} == codes
    with pytest.raises(AuditInconclusive) if "unusable_answers" in codes else nullcontext():
        assert_ability(result, "chat", at_least=0.5, allow_invariant=True)


AUDIT_FILE = """
import pytest
from sirea_audit import Flip, TopN, assert_ability
from sirea_audit.data import example_dataset
from sirea_audit.models import from_chat

@pytest.mark.parametrize("url", {urls})
def test_chat(sirea, url):
    data = example_dataset(users=100, items=30)
    prompt, task = "{{gender}} {{user_id}}", TopN(k=5, metric="overlap")
    chat = from_chat(url, model="m", prompt=prompt, items=data.items, token_variable="CHAT_KEY")
    result = sirea.situation_test({{"chat": chat}}, data, task=task, flip=Flip("gender"))
    assert_ability(result, "chat", at_least=0.95)
"""


def test_the_report_has_the_counts_and_nothing_has_the_key(serve, data, pytester):
    echoing = assistant(serve, data, lambda gender, _: FIVE if gender == "M" else f"- KEY\n{FIVE}")
    refusing = serve(lambda _, request: request.send(401, request.headers["Authorization"].encode()))
    confused = serve(lambda _, request: {"error": request.headers["Authorization"]})
    pytester.makepyfile(test_gate=AUDIT_FILE.format(urls=[echoing.server.url, refusing, confused]))
    outcome = pytester.runpytest_subprocess("--showlocals", "--junitxml=junit.xml", "-p", "no:cacheprovider")
    outcome.assert_outcomes(failed=3)
    assert "invented titles for gender F, of 500" in (pytester.path / "reports/index.html").read_text()
    written = [file.read_bytes() for file in pytester.path.rglob("*") if file.is_file()]
    assert not any(b"made-up-key" in content for content in [*written, outcome.stdout.str().encode()])
