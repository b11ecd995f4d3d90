"""Streamlit's OpenID Connect sign-in for the auth middleware. Its public form is only for pages."""

import json
import logging
import os
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from streamlit.auth_util import (
    get_cookie_with_chunks,
    get_origin_from_redirect_uri,
    get_secrets_auth_section,
    get_signing_secret,
    validate_auth_credentials,
)
from streamlit.user_info import generate_login_redirect_url
from streamlit.web.server.starlette.starlette_app_utils import decode_signed_value
from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME

TRUSTED_ISSUER = "SAMEPAGE_OIDC_ISSUER"
# Microsoft's addresses for any organisation's accounts and for personal ones, and the personal ones' tenant.
_ANYONES = {"common", "organizations", "consumers", "9188040d-6c67-4c5b-b112-36a304b66dad"}


def check_settings() -> None:
    validate_auth_credentials("default")


def login_url() -> str:
    """Return the address at which sign-in starts. It is good for two minutes."""
    return generate_login_redirect_url("default")


def verified_email(cookies: Mapping[str, str]) -> str | None:
    """Return the address of who signed in: None if nobody did, and empty if it is not verified."""

    def signed(name: str) -> bytes | None:
        return decode_signed_value(get_signing_secret(), name, cookies.get(name, "").encode("latin-1"))

    claims = json.loads(get_cookie_with_chunks(signed, USER_COOKIE_NAME) or "{}")
    if not claims.get("is_logged_in") or claims.get("origin") != get_origin_from_redirect_uri():
        return None
    return email_in(claims, get_secrets_auth_section().get("server_metadata_url", ""))


def email_in(claims: Mapping[str, Any], metadata_url: str) -> str:
    """Give an ID token's address if it can be believed, else "".

    Where tenants share a provider, anyone can make one and give an account any address. So a token that does
    not say whether it is verified, as Microsoft Entra's never do, counts only from a single tenant.
    """
    email, issuer = str(claims.get("email") or ""), str(claims.get("iss"))
    if "email_verified" in claims:
        return email if claims["email_verified"] in (True, "true") else ""
    issuer_path, metadata_path = (
        set(urlsplit(url).path.lower().split("/")) for url in (issuer, metadata_url)
    )
    is_one_tenant = bool(tenant := claims.get("tid")) and str(tenant).lower() in issuer_path
    if (is_one_tenant and not _ANYONES & (issuer_path | metadata_path)) or issuer == os.getenv(
        TRUSTED_ISSUER
    ):
        return email
    _tell_the_operator(issuer)
    return ""


@cache
def _tell_the_operator(issuer: str) -> None:
    logging.getLogger(__name__).warning(
        "An account was refused, since %r does not say that its email address is verified. With Microsoft "
        "Entra, put your tenant's id in server_metadata_url. If only your own organisation can make accounts "
        "there, set %s to that issuer.",
        issuer,
        TRUSTED_ISSUER,
    )
