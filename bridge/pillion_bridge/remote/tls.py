"""The certificate that the page is served with: the user's, or one that we make once and keep."""

import contextlib
import datetime
import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from pillion import home
from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion_bridge.remote.site import Site

_LIFE = datetime.timedelta(days=820)  # Apple's devices refuse more than 825.
_MARGIN = datetime.timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Tls:
    """A loaded certificate, with the fingerprint that the user compares on a device."""

    context: ssl.SSLContext
    fingerprint: str
    names: list[str]  # Those that the user's own certificate is for.


def tls_for(site: Site) -> Tls:
    file = Path(site.certificate) if site.certificate else _own_certificate(site)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        certificate = x509.load_pem_x509_certificate(file.read_bytes())
        context.load_cert_chain(file, site.key, password="")  # Without a password, OpenSSL would prompt for one.
    except (ssl.SSLError, ValueError):
        files = f"{file} and {site.key}" if site.key else str(file)
        raise PillionError(f"cannot use {files}: expected a PEM certificate and its unencrypted key.") from None
    except OSError as error:
        raise PillionError(f"cannot read {error.filename or site.key}: {error.strerror}.") from None
    fingerprint = certificate.fingerprint(hashes.SHA256()).hex(":").upper()
    return Tls(context, fingerprint, _names_in(certificate) if site.certificate else [])


def _names_in(certificate: x509.Certificate) -> list[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    return [name.lower() for name in names.get_values_for_type(x509.DNSName) if "*" not in name]


def _own_certificate(site: Site) -> Path:
    """The file with Pillion's self-signed certificate and its key, made anew only if it is missing or about to expire.

    It is kept even when the machine's addresses change, since devices have been told to trust this very one.
    """
    file = Path(home.state_folder(), "secrets", "page.pem")
    now = datetime.datetime.now(datetime.UTC)
    with contextlib.suppress(OSError, ValueError):
        if x509.load_pem_x509_certificate(file.read_bytes()).not_valid_after_utc > now + _MARGIN:
            return file
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Pillion")])
    names = [_general_name(name) for name in dict.fromkeys(site.names()) if name.isascii()]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _MARGIN)
        .not_valid_after(now + _LIFE)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    home.make_private(str(file.parent))
    write_atomically(file, certificate.public_bytes(pem) + secret, mode=0o600)
    return file


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
