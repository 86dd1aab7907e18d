"""The licence's letters peer. It sets a decision as a PDF with Typst, and keeps nothing."""

import os
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TEMPLATE = Path(__file__).with_name("decision.typ")


class Letters(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.path != "/decision":
            self.send_error(404)
            return
        data = self.rfile.read(int(self.headers["Content-Length"])).decode()
        # The template reads this as JSON, so an applicant's text never becomes markup.
        command = ["typst", "compile", "--input", f"case={data}", "--format", "pdf", str(TEMPLATE), "-"]
        typeset = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if typeset.returncode != 0:
            self.send_error(500)
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/pdf")
        self.send_header("Content-Length", str(len(typeset.stdout)))
        self.end_headers()
        self.wfile.write(typeset.stdout)


server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "9101"))), Letters)
print(f"listening on {server.server_port}", flush=True)
server.serve_forever()
