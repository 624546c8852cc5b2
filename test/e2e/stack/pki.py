"""Certificates, kept where the lab's Octavia reads them."""

import datetime
import ssl
import uuid

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

from . import lab

STORE = lab.DIRECTORY / "certs"
PEM = serialization.Encoding.PEM


def _from_now(days):
    return datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days=days)


def _store(public):
    ref = str(uuid.uuid4())
    (STORE / f"{ref}.crt").write_bytes(public.public_bytes(PEM))
    return ref


class Certificate:
    """One without an issuer is an authority. Octavia knows it as `ref`."""

    def __init__(self, name, issuer=None, days=30):
        self.name = name
        self.key = rsa.generate_private_key(65537, 2048)
        self.subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        signer = issuer or self
        self.public = (
            x509.CertificateBuilder(
                issuer_name=signer.subject,
                subject_name=self.subject,
                public_key=self.key.public_key(),
                serial_number=x509.random_serial_number(),
            )
            .not_valid_before(_from_now(-1))
            .not_valid_after(_from_now(days))
            .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
            .sign(signer.key, hashes.SHA256())
        )
        self.ref = _store(self.public)
        self.path, self.key_path = STORE / f"{self.ref}.crt", STORE / f"{self.ref}.key"
        self.key_path.write_bytes(self.key_pem(serialization.PrivateFormat.PKCS8))

    def key_pem(self, form):
        return self.key.private_bytes(PEM, form, serialization.NoEncryption())

    def der(self):
        return self.public.public_bytes(serialization.Encoding.DER)

    def issue(self, name):
        return Certificate(name, self)

    def revoke(self, certificate):
        """Return the ref of a revocation list that names the certificate."""
        entry = x509.RevokedCertificateBuilder().serial_number(certificate.public.serial_number)
        return _store(
            x509.CertificateRevocationListBuilder(issuer_name=self.subject)
            .last_update(_from_now(-1))
            .next_update(_from_now(30))
            .add_revoked_certificate(entry.revocation_date(_from_now(-1)).build())
            .sign(self.key, hashes.SHA256())
        )

    def delete(self):
        self.path.unlink()
        self.key_path.unlink()


def client(authority, certificate=None):
    """Trusts the authority for any name, so that a test can ask for one that nobody has."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(authority.path)
    if certificate:
        context.load_cert_chain(certificate.path, certificate.key_path)
    return context


def server(certificate, client_authority=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.path, certificate.key_path)
    if client_authority:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(client_authority.path)
    return context
