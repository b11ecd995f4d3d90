"""MLflow's optimizers, which need the extra `optimizers`.

Their searches and prompts are MLflow's and DSPy's. Their model calls are ours, so none goes to a default
provider, is cached by DSPy, or fails unseen.
"""
