"""Contains all the data models used in inputs/outputs"""

from .adaptive_budget import AdaptiveBudget
from .budget_spec import BudgetSpec
from .budget_spec_mode import BudgetSpecMode
from .context_record import ContextRecord
from .context_record_kind import ContextRecordKind
from .context_request import ContextRequest
from .context_request_render_format import ContextRequestRenderFormat
from .context_request_security_mode import ContextRequestSecurityMode
from .context_response import ContextResponse
from .error_response import ErrorResponse
from .format_metrics import FormatMetrics
from .gate import Gate
from .health_response import HealthResponse
from .needle_call import NeedleCall
from .needle_envelope import NeedleEnvelope
from .needle_validation import NeedleValidation
from .operating_point import OperatingPoint
from .operating_points_response import OperatingPointsResponse
from .outcome_request import OutcomeRequest
from .outcome_request_evaluation_source import OutcomeRequestEvaluationSource
from .outcome_response import OutcomeResponse
from .safety import Safety
from .safety_evidence_terms import SafetyEvidenceTerms
from .selected_record import SelectedRecord
from .selection_trace import SelectionTrace
from .simple_text_context_request import SimpleTextContextRequest
from .simple_text_context_request_render_format import SimpleTextContextRequestRenderFormat
from .simple_text_context_request_security_mode import SimpleTextContextRequestSecurityMode
from .task_spec import TaskSpec
from .trace_record import TraceRecord
from .usage import Usage

__all__ = (
    "AdaptiveBudget",
    "BudgetSpec",
    "BudgetSpecMode",
    "ContextRecord",
    "ContextRecordKind",
    "ContextRequest",
    "ContextRequestRenderFormat",
    "ContextRequestSecurityMode",
    "ContextResponse",
    "ErrorResponse",
    "FormatMetrics",
    "Gate",
    "HealthResponse",
    "NeedleCall",
    "NeedleEnvelope",
    "NeedleValidation",
    "OperatingPoint",
    "OperatingPointsResponse",
    "OutcomeRequest",
    "OutcomeRequestEvaluationSource",
    "OutcomeResponse",
    "Safety",
    "SafetyEvidenceTerms",
    "SelectedRecord",
    "SelectionTrace",
    "SimpleTextContextRequest",
    "SimpleTextContextRequestRenderFormat",
    "SimpleTextContextRequestSecurityMode",
    "TaskSpec",
    "TraceRecord",
    "Usage",
)
