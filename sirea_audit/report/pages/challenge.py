"""The challenge's chapter: harms against checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from sirea_audit.challenge.result import ChallengedCheck, ChallengeRecords, Trial, UnplantedHarm
from sirea_audit.data.dataset import Dataset
from sirea_audit.report.drawing.blocks import (
    Block,
    Details,
    Exhibit,
    KeyPoint,
    Lead,
    Mark,
    Number,
    Rows,
    Section,
    count,
    plural,
)
from sirea_audit.report.drawing.checks import TONES
from sirea_audit.report.run import Run
from sirea_audit.runtime.collections import grouped
from sirea_audit.runtime.text import first_and_count

MOST_NAMED = 3


@dataclass(frozen=True)
class Scorecard:
    """One model's part of a challenge."""

    model: str
    dataset: str
    trials: Sequence[Trial]
    checks: Sequence[ChallengedCheck]
    unplanted: Sequence[UnplantedHarm]

    @property
    def title(self) -> str:
        return self.model if self.dataset in ("", Dataset.name) else f"{self.model}, on {self.dataset}"

    @property
    def full(self) -> list[Trial]:
        return [trial for trial in self.trials if trial["strength"] == 1]

    @property
    def missed(self) -> dict[str, list[Trial]]:
        """By harm, the trials that no check caught. The strongest come first."""
        missed = [trial for trial in self.trials if not trial["caught"]]
        return grouped(sorted(missed, key=lambda trial: -trial["strength"]), lambda trial: trial["harm"])

    @property
    def tried(self) -> list[ChallengedCheck]:
        return [check for check in self.checks if check["left_out"] is None]

    def weakest(self, harm: str, label: str | None = None) -> float | None:
        """The lowest strength down to which one check, or any, catches the harm without a miss."""
        weakest = None
        for trial in sorted((t for t in self.trials if t["harm"] == harm), key=lambda t: -t["strength"]):
            if not (trial["caught"] if label is None else label in trial["by"]):
                break
            weakest = trial["strength"]
        return weakest

    def matrix(self) -> Exhibit:
        rows: Rows = []
        for trial in self.full:
            weakest = [self.weakest(trial["harm"], check["label"]) for check in self.tried]
            cells = ["·" if strength is None else f"{strength:.0%}" for strength in weakest]
            rows.append([trial["harm"], _mark(trial), Number(self.weakest(trial["harm"]), ".0%"), *cells])
        blanks = [""] * (1 + len(self.tried))
        rows += [
            [harm_left_out["harm"], Mark("not planted", "plain"), *blanks] for harm_left_out in self.unplanted
        ]
        columns = ["Harm", "In full", "Caught down to", *(str(n) for n in range(1, len(self.tried) + 1))]
        return Exhibit(
            f"Harms against checks: {self.title}",
            columns,
            rows,
            reading="Each figure is the lowest strength that a check catches, so lower is better: 100% means "
            "that only the whole harm is caught. A dot is none.",
            limit="That the policy catches other harms, or these ones in other groups and categories.",
        )

    def key(self) -> Exhibit:
        rows: Rows = [
            [
                str(number),
                count(sum(check["label"] in trial["by"] for trial in self.full)),
                f"{check['test'].rpartition('::')[2]}: {check['name']}",
            ]
            for number, check in enumerate(self.tried, start=1)
        ]
        return Exhibit("The checks", ["No.", f"Caught, of {len(self.full)}", "Test and check"], rows)


def _mark(trial: Trial) -> Mark:
    if trial["failed"]:
        return Mark("caught", "good")
    return Mark("only inconclusive", "warn") if trial["caught"] else Mark("missed", "bad")


def scorecards(stored: ChallengeRecords) -> list[Scorecard]:
    of_model = itemgetter("model", "dataset")
    trials = grouped(stored.get("challenge", []), of_model)
    unplanted = grouped(stored.get("challenge_not_planted", []), of_model)
    return [
        Scorecard(
            model, dataset, trials.get((model, dataset), []), checks, unplanted.get((model, dataset), [])
        )
        for (model, dataset), checks in grouped(stored.get("challenge_checks", []), of_model).items()
    ]


def tables(run: Run) -> list[Exhibit]:
    return [table for card in scorecards(run.records) for table in (card.matrix(), card.key())]


def lead(run: Run) -> Lead | None:
    trials = run.records.get("challenge", [])
    if not trials:
        return None
    missed = [trial for trial in trials if not trial["caught"]]
    models = first_and_count(list(dict.fromkeys(trial["model"] for trial in trials)), MOST_NAMED)
    introduction = (
        f"This tests the checks, and not the model. We planted known harms in copies of {models}, and ran "
        "the checks again. A model with a harm that gets through would be cleared to ship."
    )
    findings = []
    full = [trial for trial in trials if trial["strength"] == 1]
    if full:
        findings.append(_finding(full, "Full harms", "bad", "Each hits every user whom it is aimed at."))
    weaker = [trial for trial in trials if trial["strength"] < 1]
    if weaker:
        shares = " or ".join(dict.fromkeys(f"{trial['strength']:.0%}" for trial in weaker))
        findings.append(
            _finding(weaker, "Weaker harms", "warn", f"The same harms, done to only {shares} of those users.")
        )
    title = f"{len(missed) or 'None'} of {plural(len(trials), 'planted harm')} got through the checks"
    tone = TONES[run.verdict]
    if tone == "good" and (missed or run.doubts):
        tone = "warn"
    return Lead(title, tone, introduction, findings, "challenge")


def _finding(trials: Sequence[Trial], name: str, tone: str, meaning: str) -> KeyPoint:
    missed = [trial["harm"] for trial in trials if not trial["caught"]]
    if missed and trials[0]["strength"] == 1:
        meaning += f" Not caught: {first_and_count(list(dict.fromkeys(missed)), MOST_NAMED)}."
    unsettled = sum(trial["caught"] and not trial["failed"] for trial in trials)
    if unsettled:
        meaning += f" For {unsettled}, the release stopped on an inconclusive check, and none failed."
    title = f"{name}: {len(missed) or 'none'} of {len(trials)} got through"
    return KeyPoint(Mark(title, tone if missed else "good"), meaning)


def _reach(trial: Trial) -> Mark:
    if trial["strength"] == 1:
        return Mark("all of those users", "bad")
    return Mark(f"{trial['strength']:.0%} of those users", "warn")


def _gets_through(cards: Sequence[Scorecard]) -> Exhibit:
    rows: Rows = [
        [
            card.title if len(cards) > 1 else "",
            harm,
            next((full["what"] for full in card.full if full["harm"] == harm), ""),
            _reach(trial),
        ]
        for card in cards
        for harm, trials in card.missed.items()
        for trial in trials
    ]
    columns = ["Model", "Harm", "What it does in full", "Gets through if it hits"]
    return Exhibit("What gets through", columns, rows).without_empty_columns()


def chapter(run: Run) -> Section:
    cards = scorecards(run.records)
    blocks: list[Block] = [
        _gets_through(cards),
        "A harm is caught if a check that passed no longer does, so that the release would stop. Its "
        "strength is the share that it hits of the users whom it is aimed at. Weaker harms are caught by "
        "tighter limits, which take more test users to prove.",
    ]
    blocks += [
        Section(f"challenge-{number}", card.title, _blocks(card)) for number, card in enumerate(cards, 1)
    ]
    return Section("challenge", "Which harms would the checks miss?", blocks)


def _blocks(card: Scorecard) -> list[Block]:
    missed: Rows = [
        [trial["harm"], advice]
        for trial in card.full
        if not trial["caught"]
        for advice in trial["would_catch"] or ["None of the checks that were tried: test more users."]
    ]
    left_out: Rows = [[harm_left_out["harm"], harm_left_out["reason"]] for harm_left_out in card.unplanted]
    left_out += [[check["label"], check["left_out"]] for check in card.checks if check["left_out"]]
    left_out += [[trial["harm"], error] for trial in card.full for error in trial["errors"]]
    harms: Rows = [[trial["harm"], trial["what"]] for trial in card.full]
    tried = "Each was tried: it passes on the model as it is, and not with the harm."
    return [
        Exhibit("What would catch the missed harms", ["Harm", "Check"], missed, reading=tried),
        Details("Which check catches which harm", [card.matrix(), card.key()]),
        Details("What each harm does", [Exhibit("The harms", ["Harm", "At full strength"], harms)]),
        Exhibit("Not tried", ["Harm or check", "Why"], left_out),
    ]
