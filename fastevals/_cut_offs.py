"""The field's spelling of a cut-off, as in ndcg@10."""

import re

_AT = re.compile(
    r"\b(?:(?P<stem>precision|recall|pass)(?:_at)?|(?P<name>ndcg|mrr|map|hit_rate|judged|pass_all"
    r"|top_k_accuracy))@(?P<k>[0-9]+)\b",
    re.IGNORECASE,
)


def as_calls(text: str) -> str:
    """With ndcg@10 as ndcg(10), and recall@5 as recall_at(5)."""
    return _AT.sub(lambda at: f"{at['name'] or at['stem'] + '_at'}({at['k']})".lower(), text)
