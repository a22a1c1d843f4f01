import socket
import ssl
from urllib.parse import urlsplit

from berth.sandbox import servers


def test_replaced_files_are_served_and_a_half_written_pair_is_not(lab):
    sandbox = lab.plane.sandbox
    cert, key = sandbox.issue_certificate()
    new_cert, new_key = sandbox.issue_certificate()
    flags = [f"--tls-cert-file={cert}", f"--tls-key-file={key}", "--workers=1"]
    url = urlsplit(lab.ready(servers.start_webhook(lab.plane, flags)).url)
    strict = ssl.create_default_context(cafile=sandbox.ca_file)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    old_pem = cert.read_text()

    def served():
        plain = socket.create_connection((url.hostname, url.port))
        with strict.wrap_socket(plain, server_hostname=url.hostname) as connection:
            return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True))

    cert.write_text(new_cert.read_text())
    assert served() == old_pem
    key.write_text(new_key.read_text())
    assert served() == new_cert.read_text()
