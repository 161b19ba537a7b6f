import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen


def ringlimit(route, **question):
    with urlopen(f"http://127.0.0.1:8080/{route}", json.dumps(question).encode(), timeout=5) as answer:
        return json.loads(answer.read() or "null")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        prompt = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        decision = ringlimit("decide", ip=self.client_address[0], key=self.headers.get("X-API-Key", ""),
                             method=self.command, path=self.path, amounts={"tokens": 4000})
        self.send_response(decision["status"])
        for name, value in decision["headers"].items():
            self.send_header(name, value)
        self.end_headers()
        tokens = 0
        try:
            if decision["status"] == 200:
                for word in prompt.split():  # Your model goes here.
                    tokens += 1
                    self.wfile.write(word + b"\n")
        finally:
            if decision["ticket"]:
                ringlimit("settle", ticket=decision["ticket"], amounts={"tokens": tokens})


ThreadingHTTPServer(("127.0.0.1", 3000), Handler).serve_forever()
