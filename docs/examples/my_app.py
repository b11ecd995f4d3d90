"""Two versions of an app that answers from help articles, with no model."""

import mlflow

ARTICLES = {
    "returns": "You can return unused items. Send them back within 30 days.",
    "points": "Points expire after 18 months. Each is worth one cent.",
    "delivery": "Parts arrive in 2 to 4 working days. Orders over €60 are delivered free.",
}


@mlflow.trace(span_type="RETRIEVER")
def search(question):
    asked = set(question.lower().split())
    best = max(ARTICLES, key=lambda name: len(asked & set(ARTICLES[name].lower().split())))
    return [{"page_content": ARTICLES[best], "metadata": {"doc_uri": f"help/{best}"}}]


def answer(question):
    """Quotes the article's first sentence."""
    return search(question)[0]["page_content"].partition(". ")[0] + "."


def answer_v2(question):
    """Quotes all of it."""
    return search(question)[0]["page_content"]
