"""LlamaIndex: a postprocessor for retrieved nodes."""

from functools import partial
from typing import Any

from needlepath_contract import AsyncClient, Client
from needlepath_contract._agents import bridge
from needlepath_contract._agents.adapter import needs_extra, select_texts

with needs_extra("llama-index"):
    from llama_index.core.bridge.pydantic import Field
    from llama_index.core.postprocessor.types import BaseNodePostprocessor
    from llama_index.core.schema import MetadataMode, NodeWithScore, QueryBundle, TextNode


class NeedlepathPostprocessor(BaseNodePostprocessor):
    """Keeps what a query needs of the retrieved nodes, in `budget` tokens for them all.

    Scores are kept, and are not sent: each retriever has a scale of its own, and the service
    stands down a record whose importance is zero.
    """

    client: Client | AsyncClient = Field(exclude=True)
    budget: int

    def __init__(self, client: Client | AsyncClient, *, budget: int, **fields: Any) -> None:
        bridge.check_settings(client, budget)
        super().__init__(**{"client": client, "budget": budget, **fields})

    def __reduce__(self) -> tuple[Any, ...]:
        # LlamaIndex's own way deletes a client that refuses to be pickled, from the live object.
        return partial(type(self), budget=self.budget), (self.client,)

    @classmethod
    def class_name(cls) -> str:
        return "NeedlepathPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        query = query_bundle.query_str if query_bundle else ""
        texts = [scored.node.get_content(MetadataMode.NONE) for scored in nodes]
        processed = []
        for index, text in select_texts(self.client, texts, query, self.budget):
            source = NodeWithScore(node=TextNode()) if index is None else nodes[index]
            # A retriever may hand out the very nodes that its index stores.
            node = source.node.model_copy(update={"metadata": dict(source.node.metadata)})
            if text != node.get_content(MetadataMode.NONE):
                node.set_content(text)
            processed.append(NodeWithScore(node=node, score=source.score))
        return processed

    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        return await bridge.in_thread(self._postprocess_nodes, nodes, query_bundle)
