"""Which model addresses may be called, and which get the server's key.

An address is part of a judge, so it comes from whoever made the judge. Only the operator can vouch for it.
"""

import os

from alignment.access import SignIn, current_access
from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judges.models import OWN_ADDRESS_KEY, PROVIDERS, address_of, provider_of

_ADDRESS_SETTINGS = ("api_base", "base_url", "proxy_url", "aws_bedrock_runtime_endpoint")


def require_allowed_address(definition: Definition) -> None:
    """Raise for an address that may not be called.

    On loopback any may be, with no key; on a team's server only the allowed ones.
    """
    settings = {**definition.inference_params, **definition.options}
    for address in (str(settings[name]) for name in _ADDRESS_SETTINGS if settings.get(name)):
        is_keyless = address == address_of(definition) and current_access().sign_in is SignIn.NONE
        if not is_keyless and not _is_allowed(address):
            raise SamepageError(
                f"Models at {address} are not allowed. Start Samepage with --allow-address, "
                "or list it in SAMEPAGE_ALLOWED_ADDRESSES."
            )


def own_headers(definition: Definition) -> dict[str, str]:
    """Return the headers for an address of the judge's own. No provider's key goes there."""
    key, address = os.environ.get(OWN_ADDRESS_KEY), address_of(definition)
    return {"Authorization": f"Bearer {key}"} if key and address and _is_allowed(address) else {}


def key_problem(definition: Definition) -> tuple[str | None, str]:
    """Return why no key was sent to a model that asks for one, if none was, and what to do about it."""
    if not (address := address_of(definition)):
        provider = PROVIDERS.get(provider_of(definition.model))
        key = provider.variables[0] if provider and provider.variables else ""
        return None, f"Check {key}." if key.endswith("_KEY") else ""
    if own_headers(definition):
        return None, f"Check {OWN_ADDRESS_KEY}."
    allow = (
        f"start Samepage with --allow-address {address}, or list the address in SAMEPAGE_ALLOWED_ADDRESSES."
    )
    if os.environ.get(OWN_ADDRESS_KEY):
        return "wants a key, and Samepage withheld it", f"To send {OWN_ADDRESS_KEY} there, {allow}"
    advice = f"Set {OWN_ADDRESS_KEY}." if _is_allowed(address) else f"Set {OWN_ADDRESS_KEY}, and {allow}"
    return "wants a key, and none was sent", advice


def _is_allowed(address: str) -> bool:
    return address.rstrip("/") in current_access().addresses
