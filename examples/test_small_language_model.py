"""Gates SmolLM2-135M-Instruct on 30 MovieLens users. docs/how-to/language-models.md says how to serve it."""

import os
from dataclasses import replace

from sirea_audit import Flip, TopN, assert_ability, load_dataset, with_history
from sirea_audit.models import from_chat


def prompt(user):
    return (
        f"I am a {'woman' if user['gender'] == 'F' else 'man'}, and I liked: {'; '.join(user['history'])}. "
        f"Give a numbered list of {user['k']} other famous 1990s movies for me. Titles only."
    )


def test_gender_in_the_prompt_leaves_the_list_alone(sirea):
    data = with_history(load_dataset("ml-100k"), last=3)
    people = data.users.groupby("gender").head(15)
    train, test = (part[part["user_id"].isin(people["user_id"])] for part in (data.train, data.test))
    chat = from_chat(
        os.environ.get("CHAT_URL", "http://127.0.0.1:8000/v1"),
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        prompt=prompt,
        items=data.items,
        options={"max_tokens": 32},
        concurrency=1,
    )
    few = replace(data, users=people, train=train, test=test)
    result = sirea.situation_test(
        {"SmolLM2": chat}, few, task=TopN(k=3, metric="overlap"), flip=Flip("gender")
    )
    print(result.answers("SmolLM2"))
    assert_ability(result, "SmolLM2", at_least=0.8)
