"""Which addresses an identity provider is believed about."""

import pytest

from alignment.ui.oidc import TRUSTED_ISSUER, email_in

OWNER = "owner@example.com"
OURS, THEIRS = "11111111-aaaa-4bbb-8ccc-000000000001", "11111111-aaaa-4bbb-8ccc-000000000002"
PERSONAL = "9188040d-6c67-4c5b-b112-36a304b66dad"


def entra(tenant):
    return {"iss": f"https://login.microsoftonline.com/{tenant}/v2.0", "tid": tenant}


@pytest.mark.parametrize(
    ("claims", "configured", "is_believed"),
    [
        ({"email_verified": True}, "common", True),
        ({"email_verified": "true"}, "common", True),
        ({"email_verified": None}, OURS, False),
        ({"email_verified": "False", **entra(OURS)}, OURS, False),
        (entra(OURS), OURS, True),
        (entra(OURS), "example.onmicrosoft.com", True),
        ({"iss": f"https://sts.windows.net/{OURS}/", "tid": OURS}, OURS, True),
        (entra(THEIRS), "common", False),
        (entra(THEIRS), "Organizations", False),
        (entra(PERSONAL), PERSONAL, False),
        ({**entra(OURS), "tid": THEIRS}, OURS, False),
        ({"iss": "https://login.example.com/"}, OURS, False),
    ],
)
def test_an_address_is_verified_or_comes_from_one_tenant(claims, configured, is_believed):
    metadata = f"https://login.microsoftonline.com/{configured}/v2.0/.well-known/openid-configuration"
    assert email_in({"email": OWNER, **claims}, metadata) == (OWNER if is_believed else "")


def test_an_operator_is_told_how_to_vouch_for_their_own_provider(monkeypatch, caplog):
    claims = {"email": OWNER, "iss": "https://adfs.example.com/adfs"}
    assert email_in(claims, "") == "" and TRUSTED_ISSUER in caplog.text
    monkeypatch.setenv(TRUSTED_ISSUER, claims["iss"])
    assert email_in(claims, "") == OWNER
    assert email_in({**claims, "email_verified": False}, "") == email_in({**claims, "iss": "other"}, "") == ""
