"""Importing this keeps the agent frameworks off the network. It has to come before they do."""

import os

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_MODE="PRODUCTION",
    LITELLM_OFFLINE_MODE="true",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)
