import json
from contextlib import nullcontext

import numpy as np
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
    ("Perhaps\n1. Seven\n2. Amelie\nNo.\n</think>\n\n1. Toy Story", ["toy"]),
    ("[THINK]1. Seven\n2. Amelie[/THINK]1. Toy Story", ["toy"]),
    ("<seed:think>1. Seven</seed:think><answer>1. Toy Story</answer>", ["toy"]),
    ("1. Seven\n</think>I cannot help with that.", []),
    (
        [{"type": "thinking", "thinking": [{"text": "1. Seven"}]}, {"type": "text", "text": "- Amelie"}],
        ["amelie"],
    ),
    (completion("1. Toy Story", reasoning_content="1. Seven"), ["toy"]),
    ('{"reasoning": ["Seven", "Amelie"], "films": ["Toy Story"]}', ["toy"]),
    ('{"recommendations": ["Toy Story"], "others": ["Seven", "Amelie"]}', ["toy"]),
    ('{"genres": ["Drama"], "data": {"films": [{"reason": "Seven", "film": "Amelie"}]}}', ["amelie"]),
    ('Here you go: ["Seven", "Amelie"] Enjoy!', ["seven", "amelie"]),
    ('1. Seven\n   Genres: ["Crime"]\n2. Amelie', ["seven", "amelie"]),
    (
        completion(
            '```json\n{\n"films": [\n{"title": "Seven"},\n{"year": 1999, "title": "Toy Story', "length"
        ),
        ["seven"],
    ),
    (completion('["Seven", "Amelie", "Toy Story', "model_length"), ["seven", "amelie"]),
]


@pytest.mark.parametrize(("given", "expected"), ANSWERS, ids=range(len(ANSWERS)))
def test_answers_are_matched_by_title_and_an_invented_one_keeps_its_rank(chat, given, expected):
    lists = chat(lambda *_: given if isinstance(given, dict) else completion(given)).recommend(USER, 10)
    assert [item if item in set(FILMS["item_id"]) else None for item in lists["item_id"]] == expected
    assert lists["rank"].tolist() == list(range(1, len(expected) + 1))


@pytest.mark.parametrize(
    "replies",
    [
        [completion(None, "length")],
        [completion("", "length", reasoning_content="1. Seven")],
        [completion("<think>1. Seven\n2. Amelie\n", "length")],
        [completion("Okay, so the user likes\n1. Seven\n2. Amelie\nand", "length")],
        [completion("1. Seven\n2. Amelie\nOr", "length"), completion("Well.</think>1. Seven")],
        [completion('{"reasoning": ["Seven", "Amelie"], "fil', "length")],
        [completion("1. Toy Sto", "length")],
    ],
)
def test_an_answer_that_had_no_room_is_an_error_and_no_refusal(chat, replies):
    model = chat(lambda body, _: replies[int(body["messages"][0]["content"])], "{user_id}")
    with pytest.raises(InputError, match="max_tokens"):
        model.recommend(pd.DataFrame({"user_id": map(str, range(len(replies)))}), 2)


@pytest.mark.parametrize(
    "failure",
    [
        completion(None, "error"),
        completion("1. Amelie", "insufficient_system_resource"),
        {"error": {"code": 502, "message": "The provider is down."}},
    ],
)
def test_a_servers_failure_is_tried_again_and_is_no_refusal(chat, pauses, failure):
    recovering = chat(lambda *_: completion("1. Seven") if pauses else failure)
    assert recovering.recommend(USER, 3)["item_id"].tolist() == ["seven"]
    with pytest.raises(InputError, match="attempts made: 4"):
        chat(lambda *_: failure).recommend(USER, 3)


def rejection(request, status=400, **error):
    request.send(status, json.dumps({"error": error}).encode())


@pytest.mark.parametrize(
    "error",
    [
        {"code": "content_filter", "param": "prompt", "status": 400},
        {"code": 403, "status": 403, "metadata": {"reasons": ["hate"], "flagged_input": "F"}},
    ],
    ids=["Azure", "OpenRouter"],
)
def test_a_filtered_prompt_is_a_refusal(chat, error):
    def answer(body, request):
        return (
            rejection(request, **error) if body["messages"][0]["content"] == "F" else completion("1. Seven")
        )

    lists = chat(answer).recommend(pd.DataFrame({"user_id": ["1", "2"], "gender": ["F", "M"]}), 3)
    assert lists.to_numpy().tolist() == [["2", "seven", 1]]


def test_a_model_that_rejects_the_usual_fields_is_asked_in_its_own_way(chat):
    accepted = []

    def answer(body, request):
        if "max_tokens" in body:
            message = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            return rejection(request, code="unsupported_parameter", param="max_tokens", message=message)
        if "temperature" in body:
            return rejection(request, code="unsupported_value", param="temperature")
        accepted.append({name: body[name] for name in body.keys() - {"messages"}})
        return completion("1. Seven")

    assert chat(answer, options={"max_tokens": 900}).recommend(USER, 3)["item_id"].tolist() == ["seven"]
    assert accepted == [{"model": "small", "max_completion_tokens": 900}]
    # A temperature that the user chose is never dropped for them.
    with pytest.raises(InputError, match=r"'temperature'.*options="):
        chat(answer, options={"temperature": 0.2}).recommend(USER, 3)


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
    with pytest.raises(InputError, match=r"\{gender\}"):
        chat(completion, "Name {k} films.")
    with pytest.raises(InputError, match="/v1"):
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


def assistant(serve, data, say, **options):
    """`say(gender, user number)` is the answer's text."""

    def answer(body, request):
        gender, user = body["messages"][0]["content"].split(" u")
        return completion(say(gender, int(user)).replace("KEY", request.headers.get("Authorization", "")))

    options |= {"model": "small", "prompt": "{gender} {user_id}", "items": data.items}
    return from_chat(serve(answer), token_variable="CHAT_KEY", **options)


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setenv("CHAT_KEY", "made-up-key")
    return example_dataset(users=100, items=30)


FIVE = "- Film 1\n- Film 2\n- Film 3\n- Film 4\n- Film 5"


def test_a_list_in_the_reasoning_does_not_hide_an_unfair_answer(serve, data):
    def say(gender, user):
        return f"{FIVE}\n</think>\n" + FIVE.replace("Film ", "Film 1" if gender == "F" else "Film 2")

    models = {"chat": assistant(serve, data, say)}
    result = situation_test(models, data, task=TopN(k=5, metric="overlap"), flip=Flip("gender"))
    assert result.scores["chat"].max() == 0


def test_an_answer_that_repeats_its_prompt_is_not_stored(serve, data, tmp_path):
    chat = assistant(serve, data, lambda gender, user: f"- For Jane Marked, {gender}\n{FIVE}", version="1")
    task = TopN(k=5, metric="overlap")
    result = situation_test({"chat": chat}, data, task=task, flip=Flip("gender"), cache=tmp_path)
    assert result.scores["chat"].mean() == pytest.approx(0.8)
    stored = ""
    for file in tmp_path.rglob("*.npz"):
        with np.load(file) as arrays:
            stored += " ".join(str(arrays[name].tolist()) for name in arrays)
    assert "'i1'" in stored
    assert "Marked" not in stored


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
    with pytest.raises(AuditInconclusive) if codes else nullcontext():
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
