import pandas as pd
import pytest

from sirea_audit import InputError
from sirea_audit.models import from_chat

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
