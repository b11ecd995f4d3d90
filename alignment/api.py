"""The documented Python API. Each name is also an attribute of `alignment`."""

from alignment.aligning.aligning import align
from alignment.aligning.alignments import Alignment, load_alignment
from alignment.aligning.editing import AgainstParent, Edit, against_parent, edit_prompt
from alignment.aligning.forecasting import (
    forecast_alignment,
    forecast_curve,
    forecast_edit,
    forecast_score,
    forecast_several,
    forecast_try_edit,
)
from alignment.aligning.learning_curve import Curve, learning_curve
from alignment.aligning.prompts import Prompt, contradictions, read_prompt
from alignment.aligning.readiness import Readiness, copy_labels, readiness
from alignment.aligning.teach_comparison import TeachComparison
from alignment.aligning.tolerances import set_margin, set_tolerable_rate
from alignment.aligning.try_several import Contest, try_several
from alignment.aligning.workbench import send_back, try_edit
from alignment.data.exporting import ExportedTraces, export
from alignment.data.importing import Imported, import_file
from alignment.data.undoing import Undone, undo_import
from alignment.domain.dataset import Dataset, Merge
from alignment.domain.evidence import Labelled
from alignment.domain.records import Assessment
from alignment.domain.results import Evaluation
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.evaluation.comparing import RunComparison, compare_runs
from alignment.evaluation.datasets import (
    add_to_dataset,
    delete_dataset,
    export_dataset,
    import_dataset,
    load_dataset,
    sync_dataset,
)
from alignment.evaluation.gate import Decision, gate
from alignment.evaluation.plan import Traces
from alignment.evaluation.results import load_evaluation
from alignment.evaluation.running import evaluate
from alignment.files.roles import Role, Use
from alignment.judge_management.archive import archive_judge, unarchive_judge
from alignment.judge_management.export_and_import import ExportedJudge, export_judge, import_judge
from alignment.judge_management.new_versions import change_model, give_scale, restore_version
from alignment.judges.usage import Cap, CapReached, Usage
from alignment.judging.judges import JudgeState, create_judge, draft_builtin, draft_judge, find_judge
from alignment.judging.noise import Repeats, measure_noise
from alignment.judging.scorers import scorer
from alignment.judging.scoring import Scored, score
from alignment.judging.trying import Trial, try_judge
from alignment.labeling.review_queues import HandedQueue, hand_over
from alignment.labeling.saving import adjudicate, save_label
from alignment.labeling.session_plan import LabelingSession, SessionPlan, TraceChoice
from alignment.labeling.sessions import close_session, start_session
from alignment.monitoring.alerts import Alert, open_alerts
from alignment.monitoring.monitor_pass import Checked, check_monitor
from alignment.monitoring.settings import Monitor, start_monitor, stop_monitor
from alignment.operations.copying import Copied, copy_experiment
from alignment.operations.doctor import DoctorCheck, doctor
from alignment.overview.news import News, news
from alignment.overview.standing import Standing, standings
from alignment.overview.weekly_note import WeeklyNote, send_note, set_weekly_note, weekly_note
from alignment.pairs.asking import close_pairs, start_pairs
from alignment.pairs.pair_files import PairFile, export_pairs
from alignment.pairs.win_rate import WinRate, win_rate
from alignment.review.adopting import adopt, decline, roll_back
from alignment.review.figures import Figures, agreement
from alignment.review.minutes import Minute
from alignment.review.settling import Settlement, settle
from alignment.review.settling_cost import forecast_settle
from alignment.store.connection import Store, connect
from alignment.store.registry import Version
from alignment.ui.review.report_file import Reported, report

__all__ = [
    "AgainstParent",
    "Alert",
    "Alignment",
    "Assessment",
    "Cap",
    "CapReached",
    "Checked",
    "Contest",
    "Copied",
    "Curve",
    "Dataset",
    "Decision",
    "DoctorCheck",
    "Edit",
    "Evaluation",
    "ExportedJudge",
    "ExportedTraces",
    "Figures",
    "HandedQueue",
    "Imported",
    "JudgeState",
    "LabelingSession",
    "Labelled",
    "Merge",
    "Minute",
    "Monitor",
    "News",
    "PairFile",
    "Prompt",
    "Readiness",
    "Repeats",
    "Reported",
    "Role",
    "RunComparison",
    "SamepageError",
    "Scale",
    "Scored",
    "SessionPlan",
    "Settlement",
    "Standing",
    "Store",
    "TeachComparison",
    "TraceChoice",
    "Traces",
    "Trial",
    "Undone",
    "Usage",
    "Use",
    "Version",
    "WeeklyNote",
    "WinRate",
    "add_to_dataset",
    "adjudicate",
    "adopt",
    "against_parent",
    "agreement",
    "align",
    "archive_judge",
    "change_model",
    "check_monitor",
    "close_pairs",
    "close_session",
    "compare_runs",
    "connect",
    "contradictions",
    "copy_experiment",
    "copy_labels",
    "create_judge",
    "decline",
    "delete_dataset",
    "doctor",
    "draft_builtin",
    "draft_judge",
    "edit_prompt",
    "evaluate",
    "export",
    "export_dataset",
    "export_judge",
    "export_pairs",
    "find_judge",
    "forecast_alignment",
    "forecast_curve",
    "forecast_edit",
    "forecast_score",
    "forecast_settle",
    "forecast_several",
    "forecast_try_edit",
    "gate",
    "give_scale",
    "hand_over",
    "import_dataset",
    "import_file",
    "import_judge",
    "learning_curve",
    "load_alignment",
    "load_dataset",
    "load_evaluation",
    "measure_noise",
    "news",
    "open_alerts",
    "read_prompt",
    "readiness",
    "report",
    "restore_version",
    "roll_back",
    "save_label",
    "score",
    "scorer",
    "send_back",
    "send_note",
    "set_margin",
    "set_tolerable_rate",
    "set_weekly_note",
    "settle",
    "standings",
    "start_monitor",
    "start_pairs",
    "start_session",
    "stop_monitor",
    "sync_dataset",
    "try_edit",
    "try_judge",
    "try_several",
    "unarchive_judge",
    "undo_import",
    "weekly_note",
    "win_rate",
]
