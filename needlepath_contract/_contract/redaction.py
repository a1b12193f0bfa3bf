# MOVED to needlepath_contract._text
from needlepath_contract._text import KEY_PLACEHOLDER, hide_key, holds_key, redact

__all__ = ["KEY_PLACEHOLDER", "hide_key", "holds_key", "redact"]
