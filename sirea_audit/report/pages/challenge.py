"""The challenge's chapter: harms against checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sirea_audit.challenge.result import ChallengedCheck, ChallengeRecords, Trial, UnplantedHarm
from sirea_audit.report.drawing.blocks import Block, Chapter, Exhibit, Mark, Number, Rows, Section, count
from sirea_audit.report.run import Run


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
        return f"{self.model}, on {self.dataset}" if self.dataset else self.model

    @property
    def full(self) -> list[Trial]:
        return [trial for trial in self.trials if trial["strength"] == 1]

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
        columns = ["Harm", "In full", "Weakest caught", *(str(n) for n in range(1, len(self.tried) + 1))]
        return Exhibit(
            f"Harms against checks: {self.title}",
            columns,
            rows,
            reading="Each figure is the lowest strength that a check catches; a dot is none.",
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
        return Exhibit("The checks", ["No.", "Harms caught", "Test and check"], rows)


def _mark(trial: Trial) -> Mark:
    if trial["failed"]:
        return Mark("caught", "good")
    return Mark("only inconclusive", "warn") if trial["caught"] else Mark("missed", "bad")


def scorecards(stored: ChallengeRecords) -> list[Scorecard]:
    checks = stored.get("challenge_checks", [])
    return [
        Scorecard(
            *key,
            [record for record in stored.get("challenge", []) if (record["model"], record["dataset"]) == key],
            [record for record in checks if (record["model"], record["dataset"]) == key],
            [
                record
                for record in stored.get("challenge_not_planted", [])
                if (record["model"], record["dataset"]) == key
            ],
        )
        for key in dict.fromkeys((check["model"], check["dataset"]) for check in checks)
    ]


def tables(run: Run, stored: ChallengeRecords) -> list[Exhibit]:
    return [table for card in scorecards(stored) for table in (card.matrix(), card.key())]


def chapters(run: Run, stored: ChallengeRecords) -> Iterator[Chapter]:
    blocks: list[Block] = [
        "One known harm at a time was planted in each gated model, and the checks that passed were run "
        "again. A harm is caught if one of them no longer passes. Its strength is the share of its victims "
        "whom it reaches."
    ]
    blocks += [
        Section(f"challenge-{number}", card.title, _blocks(card))
        for number, card in enumerate(scorecards(stored), 1)
    ]
    yield Chapter(5, "Challenge", Section("challenge", "Would the audits notice a harm?", blocks))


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
    tried = "Each was tried: it passes on the model as it is, and not with the harm."
    return [
        card.matrix(),
        card.key(),
        Exhibit("What would catch the missed harms", ["Harm", "Check"], missed, reading=tried),
        Exhibit("The harms", ["Harm", "At full strength"], [[t["harm"], t["what"]] for t in card.full]),
        Exhibit("Not tried", ["Harm or check", "Why"], left_out),
    ]
