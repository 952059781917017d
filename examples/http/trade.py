#!/usr/bin/env python3
"""Takes an order to an agreed invoice over HTTP, with the standard library alone.

    trade.py BUYER_URL BUYER.creds SELLER_URL SELLER.creds

Each URL is that of the hub for a hosted party, or else that of the party's "partner serve --http".
One program plays both firms here. It can be killed and run again, since every request is safe to repeat.
"""
import json
import ssl
import sys
import time
import urllib.error
import urllib.parse
import urllib.request


class Party:
    def __init__(self, url, credentials):
        with open(credentials, encoding="utf-8") as file:
            fields = dict(line.strip().split(": ", 1) for line in file if ": " in line)
        self.name, self.token = fields["name"], fields["token"]
        self.base = f"{url}/v1/parties/{self.name}/"
        self.tls = ssl.create_default_context()
        self.tls.load_verify_locations(credentials)  # the file has the hub's CA too

    def call(self, path, body=None, **query):
        """Returns the response. It repeats the request through any passing fault, which is never a result."""
        headers = {"Authorization": "Bearer " + self.token, "Content-Type": "application/octet-stream"}
        request = urllib.request.Request(self.base + path + "?" + urllib.parse.urlencode(query), body, headers)
        while True:
            try:
                with urllib.request.urlopen(request, timeout=90, context=self.tls) as response:
                    return json.load(response)
            except urllib.error.HTTPError as error:
                if error.code not in (429, 503):
                    sys.exit(json.load(error)["detail"])
            except OSError as error:
                print("trying again:", error, file=sys.stderr)
            time.sleep(1)

    def send(self, to, pip, document):
        self.call("conversations", json.dumps(document).encode(), to=to.name, pip=pip, id=document["id"])
        return {"id": document["id"], "pip": pip, "from": self.name}

    def look(self, other, which):
        """Returns the conversation, or {} while it has not arrived."""
        found = self.call("conversations", **which, **{"with": other.name})["conversations"]
        return next((c for c in found if c["id"] == which["id"]), {})

    def accept(self, other, which, action, respond=lambda document: b""):
        """Reads what the other party has sent, and answers it, unless this party's own handler has done that."""
        name = {**which, "with": other.name}
        while (c := self.look(other, which)).get("state", "open") == "open":
            if c.get("awaits_answer"):
                document = self.call("documents", action=action, **name)
                self.call("answers", respond(document), sha256=c[action]["sha256"], **name)
                return
            self.call("conversations", awaiting="me", wait="1s", **name)

    def book(self, other, which):
        """Waits for the result, which is the same at both parties. Only that may change the books."""
        while (c := self.look(other, which)).get("state", "open") == "open":
            self.call("conversations", state="ended", wait="30s", **which, **{"with": other.name})
        print(self.name, "books" if c["agreed"] else "drops", c["kind"], c["id"], flush=True)


def main(buyer_url, buyer_credentials, seller_url, seller_credentials):
    buyer, seller = Party(buyer_url, buyer_credentials), Party(seller_url, seller_credentials)

    order = buyer.send(seller, "3A4", {"id": "PO-1", "item": "washers", "quantity": 120})
    seller.accept(buyer, order, "request", lambda o: json.dumps({"id": o["id"], "quantity": o["quantity"]}).encode())
    buyer.accept(seller, order, "response")
    buyer.book(seller, order)
    seller.book(buyer, order)

    invoice = seller.send(buyer, "3C3", {"id": "INV-1", "order": "PO-1", "total": "1500.00"})
    buyer.accept(seller, invoice, "request")
    buyer.book(seller, invoice)
    seller.book(buyer, invoice)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
