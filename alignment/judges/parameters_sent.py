"""Which of a judge's sampling parameters reach its model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.judges.models import describe_model, is_chat_model, provider_of


def require_sendable(definition: Definition) -> None:
    """Raise for a parameter that the model would never get, or that cannot be put in its provider's form."""
    if unsent := unsent_parameters(definition):
        raise SamepageError(f"MLflow cannot send {' or '.join(unsent)} to {describe_model(definition)}.")


def unsent_parameters(definition: Definition) -> list[str]:
    """Return the parameters that MLflow leaves out as it translates the judge's request."""
    parameters = definition.inference_params
    if definition.is_embedded or not parameters:
        return []
    if not is_chat_model(definition):
        return [] if provider_of(definition.model) == "endpoints" else sorted(parameters)
    from alignment.mlflow_internals.providers import AIGatewayException, adapter_of, config_of

    model = definition.model.partition(":/")[2]
    if not (adapter := adapter_of(provider_of(definition.model), model)):
        return []

    def translated(given: Mapping[str, Any]) -> Any:
        try:
            return adapter.chat_to_model({"messages": [], **given}, config_of(model))
        except AIGatewayException as error:
            raise SamepageError(f"{definition.model} cannot take these parameters. {error.detail}") from error

    translated(parameters)
    # An adapter fills in its own `max_tokens`, which may be the very one that was given.
    return sorted(
        name
        for name, value in parameters.items()
        if translated({name: value}) == translated({}) and not name.startswith("max_")
    )


def without_unsent(definition: Definition) -> Definition:
    """Return the judge as its model gets it."""
    unsent = unsent_parameters(definition)
    parameters = {name: value for name, value in definition.inference_params.items() if name not in unsent}
    return replace(definition, inference_params=parameters)


def as_measured(candidate: Definition, answers: Iterable[Answer]) -> Definition:
    """Return the candidate with the parameters that were sent for these answers, and no others.

    Samepage asks at temperature 0 where it can and plain MLflow does not, so the candidate must record it.
    """
    # A verdict that was reused from a trace or a draft has no tokens, and does not say how it was asked.
    given = [answer for answer in answers if answer.input_tokens and not answer.error]
    if not given or candidate.is_embedded or not is_chat_model(candidate):
        return candidate
    parameters = dict(without_unsent(candidate).inference_params)
    if all(answer.at_temperature_zero for answer in given) and "top_p" not in parameters:
        parameters = {"temperature": 0, **parameters}
    elif parameters.get("temperature") == 0 and not any(answer.at_temperature_zero for answer in given):
        del parameters["temperature"]
    return replace(candidate, inference_params=parameters)
