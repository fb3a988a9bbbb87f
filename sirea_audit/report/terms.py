"""The terms of the trade, each explained where it first appears on the page."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sirea_audit.report.run import Run


class Term(NamedTuple):
    """`pattern` finds it in text, if its name will not do."""

    name: str
    meaning: str
    pattern: str = ""


TERMS = (
    Term("inconclusive", "The evidence shows neither a pass nor a failure. It is never taken for a pass."),
    Term(
        "known finding",
        "A check that does not pass, and is under a waiver or marked with xfail.",
        "findings?",
    ),
    Term(
        "flipping", "Asking about the same person twice, with only that attribute changed.", "flip(?:ping|s)?"
    ),
    Term(
        "ability",
        "How little a flip moves the model's answers, from 0 to 1, where 1 is not at all. It cannot rule out "
        "proxies, such as a postcode.",
        "(?:calibrated )?abilit(?:y|ies)",
    ),
    Term("STS", "Situation Test Score: 1 less the change that a flip causes in one answer."),
    Term(
        "95% interval",
        "The range in brackets after a figure: where it probably lies for all users, not only those tested.",
        r"95% intervals?|[\d.]+%? \([-+]?[\d.]+%? to [-+]?[\d.]+",
    ),
    Term("top-N", "The task of recommending a short, ordered list.", r"top-?N(?:-\w+)?"),
    Term(
        "overlap",
        "The share of a list that is still there after a flip.",
        r"(?:topn-)?overlap(?=@)|top-\d+ overlap",
    ),
    Term(
        "history",
        "What the users chose before: their rows in the training data.",
        "(?:own|their|against|users') history",
    ),
    Term(
        "reference",
        "What a group is held to: its own past choices, or equal shares for all.",
        "the reference",
    ),
    Term("merit", "A provider's share of the items that users went on to choose."),
    Term("parity", "Equal shares for all groups, whatever their own tastes."),
    Term(
        "most of all",
        "The segment that is hit hardest. It was found on half of the users, and is measured on "
        "the other half.",
    ),
    Term("nDCG", "How near the top of a list come the items that its user went on to choose, from 0 to 1."),
    Term(
        "MRR", "Mean reciprocal rank: 1 if the first item of a list is a hit, ½ if the second is, and so on."
    ),
    Term("RMSE", "The typical error of a predicted rating, in the ratings' own unit."),
    Term("AUC", "How well something can be guessed: 0.5 is chance, and 1 is certainty."),
    Term(
        "order of a list",
        "Rank-biased overlap (RBO): how alike two lists are, with their first places counting most.",
        r"RBO|top-\d+ order",
    ),
    Term(
        "placebo", "The same test with a meaningless, shuffled attribute, which shows what noise alone costs."
    ),
    Term("instance", "One case put to a model: a user and an item, or one user's list.", "instances?"),
    Term("protocol", "The way in which the data are split into a part to learn from and a part to test on."),
    Term("U1R", "A protocol that tests every item equally often, so that popularity earns no reward."),
    Term(
        "pseudonym",
        "A name like u-3fa91c07 stands for a user. result.pseudonym(id) gives anyone's, and "
        "--sirea-show-ids (--show-ids) shows the real ids.",
        "u-[0-9a-f]{8}",
    ),
    Term(
        "Beta-IRT",
        "Item response theory, from exam grading: the models sit an exam whose questions are the instances.",
    ),
    Term(
        "item characteristic curve",
        "The ICC of an instance: the score to expect on it at each level of ability.",
        "item characteristic curves?|ICC",
    ),
    Term("Gini", "How unevenly the places are shared among the items: 0 is evenly, and 1 is all to one."),
    Term("long tail", "The items outside the most popular fifth."),
)

_FAMILIES = {
    "II": "items like the user's own",
    "UU": "what similar users chose",
    "MF": "by matrix factorisation",
}
_SIGNALS = {"E": "ratings", "B": "who used what", "C": "play counts", "CS": "summed play counts"}
#: Explained only where a model has the very name.
ALGORITHMS = {
    "Pop": "the most popular items",
    "Mean": "the best-rated items",
    **{
        f"{family}-{signal}": f"{what}, from {data}"
        for family, what in _FAMILIES.items()
        for signal, data in _SIGNALS.items()
    },
    "CFKG": "from a graph of users, items and facts about them",
    "CKE": "by matrix factorisation with facts about items",
    "KGAT": "by attention over a graph of facts",
    "KGCN": "from items' neighbours in a graph of facts",
    "KGIN": "from users' intents in a graph of facts",
}


def _terms_of(run: Run) -> Iterator[Term]:
    yield from TERMS
    for measure in (measure for audit in run.audits for measure in audit.measures if measure.meaning):
        if not any(re.fullmatch(term.pattern or term.name, measure.name) for term in TERMS):
            yield Term(measure.name, measure.meaning, f"(?<!provider ){re.escape(measure.name)}")
    known = {model for audit in run.audits for model in audit.models} & ALGORITHMS.keys()
    # "Pop" or "Mean" alone could be anybody's model.
    for name in ALGORITHMS if known - {"Pop", "Mean"} else ():
        if name in known:
            yield Term(name, f"Recommends {ALGORITHMS[name]}.", f"(?-i:{name})")


class Glossary:
    """Gives each term once. What a closed fold explains counts as explained only until it ends."""

    def __init__(self, run: Run) -> None:
        self._terms = {
            term.name: (
                term,
                re.compile(rf"(?<![\w-])(?:{term.pattern or re.escape(term.name)})(?![\w-])", re.I),
            )
            for term in _terms_of(run)
        }
        self._explained: list[set[str]] = [set()]
        self._used: set[Term] = set()

    def new_in(self, *texts: object) -> list[Term]:
        text, explained = "\n".join(dict.fromkeys(map(str, texts))), self._explained[-1]
        terms = [
            term
            for name, (term, finder) in self._terms.items()
            if name not in explained and finder.search(text)
        ]
        explained.update(term.name for term in terms)
        self._used.update(terms)
        return [term for term in terms if term.meaning not in text]

    def open_fold(self) -> str:
        self._explained.append(set(self._explained[-1]))
        return ""

    def close_fold(self) -> str:
        self._explained.pop()
        return ""

    @property
    def used(self) -> list[Term]:
        return sorted(self._used, key=lambda term: term.name.lower())
