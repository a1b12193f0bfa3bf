import asyncio
import pickle

import pytest
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import ImageNode, NodeWithScore, TextNode

from needlepath_contract import ConfigurationError
from needlepath_contract.integrations.llama_index import NeedlepathPostprocessor
from tests.histories import FACT, FLAGGED, LATER_FACT, QUESTION, filler
from tests.integrations.scripts import ORIGINAL


class Retriever(BaseRetriever):
    def __init__(self):
        super().__init__()
        ledger = TextNode(id_="ledger", text=ORIGINAL, metadata={"file": "ledger.txt"})
        self.nodes = [
            NodeWithScore(node=TextNode(text=filler(2000)), score=None),
            NodeWithScore(node=ledger, score=-0.5),
        ]

    def _retrieve(self, query_bundle):
        return self.nodes


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_the_query_engine(client, needlepath_standin, is_async, streaming):
    retriever = Retriever()
    engine = RetrieverQueryEngine.from_args(
        retriever,
        llm=MockLLM(),  # It answers with its prompt.
        node_postprocessors=[NeedlepathPostprocessor(client, budget=100)],
        streaming=streaming,
    )

    async def ask():
        response = await engine.aquery(QUESTION)
        return await response.get_response() if streaming else response

    response = asyncio.run(ask()) if is_async else engine.query(QUESTION)
    prompt = str(response)
    assert FACT in prompt and LATER_FACT not in prompt and "Mallory" not in prompt
    (source,) = response.source_nodes
    assert (source.node_id, source.metadata, source.score) == (
        "ledger",
        {"file": "ledger.txt"},
        -0.5,
    )
    assert retriever.nodes[1].text == ORIGINAL
    (request,) = needlepath_standin.requests
    assert b"importance" not in request.body


def test_a_screened_fallback_and_an_image(client):
    image = ImageNode(image="aGk=")
    nodes = [TextNode(text="Soup is served."), image, TextNode(text=f"Hello. {FLAGGED}")]
    merged, kept = NeedlepathPostprocessor(client, budget=100).postprocess_nodes(
        [NodeWithScore(node=node) for node in nodes], query_str=QUESTION
    )
    assert "Soup is served." in merged.text and "Mallory" not in merged.text
    assert kept.node == image


def test_without_a_query_or_a_selection_the_nodes_stay(client, needlepath_standin):
    postprocessor, nodes = NeedlepathPostprocessor(client, budget=100), Retriever().nodes
    needlepath_standin.script(status=503)
    assert postprocessor.postprocess_nodes(nodes) == nodes
    assert postprocessor.postprocess_nodes(nodes, query_str=QUESTION) == nodes
    assert len(needlepath_standin.requests) == 1


def test_a_refused_pickle_does_not_cost_the_postprocessor_its_client(standin):
    postprocessor = NeedlepathPostprocessor(standin.client(), budget=100)
    with pytest.raises(ConfigurationError):
        pickle.dumps(postprocessor)
    assert postprocessor.postprocess_nodes(Retriever().nodes, query_str=QUESTION)
    assert standin.api_key not in postprocessor.to_json()
