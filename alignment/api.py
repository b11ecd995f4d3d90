"""The documented Python API. Each name is also an attribute of `alignment`."""

from alignment.errors import SamepageError
from alignment.files.roles import Role, Use
from alignment.judges.usage import Cap, CapReached, Usage
from alignment.labels.scale import Scale
from alignment.labels.session import SessionPlan, TraceChoice
from alignment.store.connection import Store, connect
from alignment.store.registry import Version
from alignment.ui.review.report_file import report
from alignment.workflows.copying import copy_experiment
from alignment.workflows.data.exporting import export
from alignment.workflows.data.importing import import_file, undo_import
from alignment.workflows.desk.handing_over import hand_over
from alignment.workflows.desk.labeling import adjudicate, save_label
from alignment.workflows.desk.sessions import close_session, start_session
from alignment.workflows.doctor import doctor
from alignment.workflows.evaluation.comparing import compare_runs
from alignment.workflows.evaluation.datasets import (
    add_to_dataset,
    delete_dataset,
    export_dataset,
    import_dataset,
    load_dataset,
    sync_dataset,
)
from alignment.workflows.evaluation.gate import gate
from alignment.workflows.evaluation.plan import Traces
from alignment.workflows.evaluation.results import load_evaluation
from alignment.workflows.evaluation.running import evaluate
from alignment.workflows.judging.archive import archive_judge, unarchive_judge
from alignment.workflows.judging.changing import change_model, give_scale, restore_version
from alignment.workflows.judging.judges import (
    JudgeState,
    create_judge,
    draft_builtin,
    draft_judge,
    find_judge,
)
from alignment.workflows.judging.moving import Exported, export_judge, import_judge
from alignment.workflows.judging.noise import measure_noise
from alignment.workflows.judging.scorers import scorer
from alignment.workflows.judging.scoring import score
from alignment.workflows.judging.trying import Trial, try_judge
from alignment.workflows.monitoring.alerts import open_alerts
from alignment.workflows.monitoring.passes import check_monitor
from alignment.workflows.monitoring.settings import start_monitor, stop_monitor
from alignment.workflows.news import news
from alignment.workflows.pairs.asking import close_pairs, start_pairs
from alignment.workflows.pairs.pair_files import PairFile, export_pairs
from alignment.workflows.pairs.win_rate import win_rate
from alignment.workflows.review.figures import agreement
from alignment.workflows.review.settling import settle
from alignment.workflows.review.settling_cost import forecast_settle
from alignment.workflows.review.tolerance import set_tolerable_rate
from alignment.workflows.standing import standings
from alignment.workflows.teaching.adopting import adopt, decline, roll_back
from alignment.workflows.teaching.aligning import align
from alignment.workflows.teaching.alignments import Alignment, load_alignment
from alignment.workflows.teaching.contest import Contest, try_several
from alignment.workflows.teaching.curve import Curve, learning_curve
from alignment.workflows.teaching.editing import Edit, edit_prompt
from alignment.workflows.teaching.forecasting import (
    forecast_alignment,
    forecast_curve,
    forecast_edit,
    forecast_score,
    forecast_several,
    forecast_try_edit,
)
from alignment.workflows.teaching.margin import set_margin
from alignment.workflows.teaching.parents import AgainstParent, against_parent
from alignment.workflows.teaching.prompts import Prompt, contradictions, read_prompt
from alignment.workflows.teaching.readiness import Readiness, copy_labels, readiness
from alignment.workflows.teaching.teach_comparison import TeachComparison
from alignment.workflows.teaching.workbench import send_back, try_edit
from alignment.workflows.weekly_note import send_note, set_weekly_note, weekly_note

__all__ = [
    "AgainstParent",
    "Alignment",
    "Cap",
    "CapReached",
    "Contest",
    "Curve",
    "Edit",
    "Exported",
    "JudgeState",
    "PairFile",
    "Prompt",
    "Readiness",
    "Role",
    "SamepageError",
    "Scale",
    "SessionPlan",
    "Store",
    "TeachComparison",
    "TraceChoice",
    "Traces",
    "Trial",
    "Usage",
    "Use",
    "Version",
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
