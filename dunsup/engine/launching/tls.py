"""A certificate for one cluster. Only who has its key can talk to the scheduler or a worker."""

from pathlib import Path
from typing import NamedTuple

from distributed.security import Security


class Credentials(NamedTuple):
    """A self-signed certificate and its key, as PEM."""

    certificate: str
    key: str

    @classmethod
    def new(cls) -> "Credentials":
        made = Security.temporary()
        return cls(made.tls_ca_file, made.tls_client_key)

    def stored_in(self, folder: Path) -> Security:
        """Write them into a folder that is private to the user, and give Dask's settings."""
        certificate, key = folder / "certificate.pem", folder / "key.pem"
        certificate.write_text(self.certificate)
        key.touch(mode=0o600)
        key.write_text(self.key)
        files = {
            f"tls_{role}_{part}": str(path)
            for role in ("client", "scheduler", "worker")
            for part, path in (("cert", certificate), ("key", key))
        }
        return Security(require_encryption=True, tls_ca_file=str(certificate), **files)
