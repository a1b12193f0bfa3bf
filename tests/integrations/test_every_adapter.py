import copy
import importlib
import pickle
import re
import sys

import pytest

from needlepath_contract import Client, ConfigurationError, Trimmer

PACKAGE = "needlepath_contract.integrations"
FRAMEWORKS = {
    "langchain": "langchain",
    "litellm": "litellm",
    "llama_index": "llama_index",
    "openai_agents": "agents",
    "pydantic_ai": "pydantic_ai",
    "strands": "strands",
}
TRIMMING = [
    "langchain.NeedlepathMiddleware",
    "openai_agents.needlepath_filter",
    "pydantic_ai.NeedlepathCapability",
    "strands.NeedlepathPlugin",
]
SELECTING = ["langchain.NeedlepathCompressor", "llama_index.NeedlepathPostprocessor"]
ADAPTERS = [*TRIMMING, *SELECTING, "litellm.NeedlepathGuardrail"]


def build(adapter, **settings):
    module, name = adapter.split(".")
    factory = getattr(importlib.import_module(f"{PACKAGE}.{module}"), name)
    if adapter in TRIMMING:
        return factory(Trimmer(Client(**settings), budget=100))
    if adapter in SELECTING:
        return factory(Client(**settings), budget=100)
    return factory(budget=100, **settings)


def budget_of(adapter):
    return getattr(adapter, "trimmer", adapter).budget


@pytest.mark.parametrize("name", ADAPTERS)
def test_no_pickle_or_repr_holds_the_key(needlepath_standin, name):
    adapter = build(name)
    pickled = pickle.dumps(adapter)
    shown = f"{adapter!r} {vars(adapter)}".encode()
    assert needlepath_standin.api_key.encode() not in pickled + shown
    assert budget_of(pickle.loads(pickled)) == 100


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_with_a_key_of_its_own_can_be_copied_but_not_pickled(needlepath_standin, name):
    adapter = build(name, api_key="np_live_another")
    assert budget_of(copy.deepcopy(adapter)) == 100
    with pytest.raises(ConfigurationError):
        pickle.dumps(adapter)


@pytest.mark.parametrize("module", FRAMEWORKS)
def test_without_its_framework_an_import_says_what_to_install(monkeypatch, module):
    framework = FRAMEWORKS[module]
    for name in [framework, *(name for name in sys.modules if name.startswith(f"{framework}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"{PACKAGE}.{module}", raising=False)
    advice = f"pip install 'needlepath-contract[{module.replace('_', '-')}]'"
    with pytest.raises(ImportError, match=re.escape(advice)):
        importlib.import_module(f"{PACKAGE}.{module}")
