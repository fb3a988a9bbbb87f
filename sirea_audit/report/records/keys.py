"""The keys of `results.json` that only some kinds of audit fill."""

from sirea_audit.challenge.result import ChallengeRecords
from sirea_audit.report.records.analyses import Analyses
from sirea_audit.report.records.by_group import ByGroupRecord
from sirea_audit.report.records.flips import SituationRecord
from sirea_audit.report.records.irt import FitRecord, RecoveryRecord
from sirea_audit.report.records.lists import AuditRecord, ExposureRecord, PopulationRecord, RunRecord
from sirea_audit.report.records.logs import LogRecord
from sirea_audit.report.records.providers import ProvidersRecord
from sirea_audit.report.records.repairs import RepairRecord
from sirea_audit.report.records.shares import SharesRecord
from sirea_audit.report.records.survey import SurveyRecord


class Records(ChallengeRecords, total=False):
    """A stored file is checked against this before it is drawn."""

    by_group: list[ByGroupRecord]
    shares: list[SharesRecord]
    providers: list[ProvidersRecord]
    surveys: list[SurveyRecord]
    repairs: list[RepairRecord]
    situation_tests: list[SituationRecord]
    analyses: Analyses
    fits: list[FitRecord]
    recoveries: list[RecoveryRecord]
    group_runs: list[RunRecord]
    group_audits: list[AuditRecord]
    group_populations: list[PopulationRecord]
    group_exposure: list[ExposureRecord]
    log_audits: list[LogRecord]
