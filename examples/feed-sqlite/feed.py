#!/usr/bin/env python3
"""Reads a party's or listener's feed into SQLite, each result exactly once.

    feed.py http://127.0.0.1:8080 shipper results.db

The position is committed with its row, so the program may be killed at any moment.
With credentials, put the file's token in SYN_TOKEN and, for the hub's own CA, the file's name in SSL_CERT_FILE.
"""

import http.client
import json
import os
import sqlite3
import sys
import time
import urllib.error
import urllib.parse
import urllib.request


def fetch(hub, party, after):
    """Returns the results after a position, waiting up to 30 seconds for one."""
    url = f"{hub.rstrip('/')}/v1/parties/{urllib.parse.quote(party, safe='')}/results?after={after}&wait=30s"
    headers = {"Authorization": "Bearer " + os.environ["SYN_TOKEN"]} if "SYN_TOKEN" in os.environ else {}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=60) as response:
            return json.load(response)["results"]
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code < 500:
            sys.exit(f"error: {error.read().decode()}")
        print(f"trying again: {error}", file=sys.stderr)
        time.sleep(1)
        return []


def main(hub, party, file):
    db = sqlite3.connect(file)
    # No column is unique: the position alone keeps a result from coming twice.
    db.execute("CREATE TABLE IF NOT EXISTS results (key TEXT, id TEXT, result TEXT, reason TEXT)")
    db.execute("CREATE TABLE IF NOT EXISTS feed AS SELECT 0 AS position")
    (after,) = db.execute("SELECT position FROM feed").fetchone()
    print(f"reading after position {after}", file=sys.stderr)
    while True:
        for r in fetch(hub, party, after):
            with db:
                # The position moves only from where this copy left it, so that two copies cannot both add the row.
                if db.execute("UPDATE feed SET position = ? WHERE position = ?", (r["position"], after)).rowcount == 0:
                    sys.exit(f"error: another copy is reading into {file}")
                db.execute("INSERT INTO results VALUES (?, ?, ?, ?)", (r["key"], r["id"], r["result"], r["reason"]))
            after = r["position"]
            print(r["position"], r["result"], json.dumps(r["id"]), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
