"""What the door needs of Streamlit's OpenID Connect sign-in, which offers it publicly only to pages."""

import json
from collections.abc import Mapping

from streamlit.auth_util import (
    get_cookie_with_chunks,
    get_origin_from_redirect_uri,
    get_signing_secret,
    validate_auth_credentials,
)
from streamlit.user_info import generate_login_redirect_url
from streamlit.web.server.starlette.starlette_app_utils import decode_signed_value
from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME


def check_settings() -> None:
    validate_auth_credentials("default")


def login_url() -> str:
    """It is good for two minutes."""
    return generate_login_redirect_url("default")


def verified_email(cookies: Mapping[str, str]) -> str | None:
    """None for someone who has not signed in, and empty for an account with no verified address."""

    def signed(name: str) -> bytes | None:
        return decode_signed_value(get_signing_secret(), name, cookies.get(name, "").encode("latin-1"))

    claims = json.loads(get_cookie_with_chunks(signed, USER_COOKIE_NAME) or "{}")
    if not claims.get("is_logged_in") or claims.get("origin") != get_origin_from_redirect_uri():
        return None
    return "" if claims.get("email_verified") in (False, "false") else str(claims.get("email") or "")
