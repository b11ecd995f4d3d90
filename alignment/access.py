"""Who may use the app, as the operator set it at launch. No browser can change it."""

import ipaddress
import os
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase

from alignment.domain.label import rater_key
from alignment.errors import SamepageError


class SignIn(StrEnum):
    NONE = "none"
    INVITE = "invite"
    OIDC = "oidc"
    PROXY = "proxy"


@dataclass(frozen=True)
class Person:
    """`name` is None where there is no sign-in, and people type their own."""

    name: str | None
    is_owner: bool


@dataclass(frozen=True)
class Access:
    """`experts` are patterns such as `*@example.com`; with none, whoever signs in is an expert."""

    sign_in: SignIn = SignIn.NONE
    owners: tuple[str, ...] = ()
    experts: tuple[str, ...] = ()
    proxy_header: str = "X-Forwarded-Email"
    trusted_proxies: tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, ...] = ()
    addresses: tuple[str, ...] = ()

    def person(self, name: str) -> Person | None:
        """The role of someone who has signed in, or None if they have no place here."""
        key = rater_key(name)
        if key in map(rater_key, self.owners):
            return Person(name, is_owner=True)
        is_expert = not self.experts or any(fnmatchcase(key, rater_key(pattern)) for pattern in self.experts)
        return Person(name, is_owner=False) if key and is_expert else None

    def trusts(self, peer: str) -> bool:
        try:
            return any(ipaddress.ip_address(peer) in network for network in self.trusted_proxies)
        except ValueError:
            return False

    def check(self, host: str | None) -> None:
        """Refuse to start with settings that would let strangers in, or no owner."""
        if self.sign_in is SignIn.NONE:
            if not is_loopback(host):
                raise SamepageError(
                    f"On {host or 'every address'}, anyone could read your traces and use your keys. "
                    "Choose how people sign in: --sign-in invite, oidc or proxy."
                )
            if self.owners or self.experts or self.trusted_proxies:
                raise SamepageError("Owners, experts and a proxy mean nothing without --sign-in.")
        elif not self.owners:
            raise SamepageError("Name at least one owner with --owner.")
        elif self.sign_in is SignIn.PROXY and not self.trusted_proxies:
            raise SamepageError("Give the proxy's address with --trusted-proxy. Only it may say who is who.")
        elif self.sign_in is SignIn.OIDC and not self.experts:
            raise SamepageError("Say whose accounts may label, such as --expert '*@example.com'.")


def current_access() -> Access:
    try:
        return Access(
            SignIn(os.environ.get("SAMEPAGE_SIGN_IN") or SignIn.NONE),
            _listed("SAMEPAGE_OWNERS"),
            _listed("SAMEPAGE_EXPERTS"),
            os.environ.get("SAMEPAGE_PROXY_HEADER") or Access.proxy_header,
            tuple(map(ipaddress.ip_network, _listed("SAMEPAGE_TRUSTED_PROXIES"))),
            tuple(address.rstrip("/") for address in _listed("SAMEPAGE_ALLOWED_ADDRESSES")),
        )
    except ValueError as error:
        raise SamepageError(f"The sign-in settings cannot be used: {error}.") from error


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _listed(variable: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in os.environ.get(variable, "").split(",") if item.strip())
