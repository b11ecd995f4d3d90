"""Scorers of your own, for `--scorers`."""

from mlflow.genai.scorers import scorer


@scorer
def swear_words(outputs):
    return sum(word in ("damn", "hell") for word in str(outputs).lower().split())
