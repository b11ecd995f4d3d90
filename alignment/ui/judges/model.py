"""Choosing a judge's model and its sampling parameters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import streamlit as st

from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judges.models import OWN_ADDRESS, OWN_ADDRESS_KEY, PROVIDERS, Provider, address_of
from alignment.judges.parameters import SAMPLING, parameter_lines, parse_parameters
from alignment.store.connection import Store
from alignment.ui.databricks import endpoint_input
from alignment.ui.unsaved import kept

_EMBEDDED = "local"


@dataclass(frozen=True)
class TypedModel:
    """A model as it was typed into the form, not yet checked."""

    provider: str
    name: str
    address: str | None
    parameters: str

    def arguments(self) -> dict[str, Any]:
        """Return `model`, `address` and `parameters`, or raise where they were typed wrongly."""
        if not self.name:
            raise SamepageError("Type the model's name.")
        parameters = parse_parameters(self.parameters.splitlines())
        return {"model": f"{self.provider}:/{self.name}", "address": self.address, "parameters": parameters}


def model_input(
    store: Store, key: str, start: Definition | None, *, embedded: bool = True, own: bool = False
) -> TypedModel:
    """Ask for a model. It starts on that of `start`, else on a provider whose key is set.

    With `own`, `start` is the judge that is being changed, and its parameters are filled in too.
    """
    last, _, last_name = start.model.partition(":/") if start else ("", "", "")
    offered = {name: each for name, each in PROVIDERS.items() if embedded or name != _EMBEDDED}
    if last and last not in PROVIDERS:  # One of LiteLLM's.
        offered[last] = Provider(last, "the model's name")
    if store.is_databricks:  # It registers no judge on another provider.
        offered = {"databricks": PROVIDERS["databricks"]}
    set_up = [name for name, each in offered.items() if each.is_set_up]
    first = next(each for each in (last, *set_up, *offered) if each in offered)
    key = f"{key}_{start.model if start else ''}"
    with st.container(horizontal=True):
        chosen = st.selectbox(
            "Model", offered, format_func=lambda n: offered[n].title, **kept(f"provider_{key}", first)
        )
        example, field = offered[chosen].example, f"model_{key}_{chosen}"
        preset = last_name if chosen == last else example if chosen == _EMBEDDED else ""
        if chosen == "databricks":
            name = endpoint_input(field, preset)
        else:
            hint = example if " " in example else f"Such as {example}"
            name = st.text_input("Model name", placeholder=hint, **kept(field, preset))
    name, address, parameters = name.strip().removeprefix(f"{chosen}:/"), None, ""
    if chosen == OWN_ADDRESS:
        preset = (start and address_of(start)) or ""
        address = st.text_input(
            "Address", placeholder="http://localhost:8000/v1", **kept(f"at_{key}", preset)
        )
        st.caption(f"If it needs a key, set `{OWN_ADDRESS_KEY}` and start Samepage with `--allow-address`.")
    elif missing := offered[chosen].missing:
        st.caption(f"It needs {_in_code(missing)}, which {'is' if len(missing) == 1 else 'are'} **not set**.")
    elif variables := offered[chosen].variables:
        source = (
            "The key comes" if len(variables) == 1 and variables[0].endswith("_KEY") else "Its settings come"
        )
        st.caption(f"{source} from {_in_code(variables)}. No key is stored.")
    if chosen != _EMBEDDED:
        preset = "\n".join(parameter_lines(start)) if start and own and chosen == last else ""
        parameters = st.text_area(
            "Parameters (optional), one to a line",
            height="content",
            placeholder="reasoning_effort=low",
            help=f"Any of {_in_code(SAMPLING)}.",
            **kept(f"parameters_{key}_{chosen}", preset),
        )
    return TypedModel(chosen, name, address, parameters)


def _in_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
