"""A mail server that insists on STARTTLS and a password. It prints its port, and then each try as a line of JSON.

The recipient says how it answers: `busy@` gets a 451 once, `lost@` no answer once, and `nobody@` a 550.
"""

import asyncio
import base64
import email
import email.policy
import json
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult


class Handler:
    def __init__(self):
        self.seen = set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        attachments = {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}
        described = {
            "to": envelope.rcpt_tos,
            "headers": {name.lower(): str(value) for name, value in mail.items()},
            "text": mail.get_body().get_content(),
            "attachments": {name: base64.b64encode(content).decode() for name, content in attachments.items()},
        }
        print(json.dumps(described), flush=True)
        recipient = envelope.rcpt_tos[0]
        is_first = recipient not in self.seen
        self.seen.add(recipient)
        if is_first and recipient.startswith("lost@"):
            server.transport.abort()
        return "451 later" if is_first and recipient.startswith("busy@") else "250 OK"


def authenticate(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"office", b"p@ss"), handled=False)


async def main():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(sys.argv[1])
    handler = Handler()
    options = {"tls_context": context, "require_starttls": True, "auth_required": True, "authenticator": authenticate}
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: SMTP(handler, hostname="test", **options), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
