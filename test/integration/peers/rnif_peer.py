"""An RNIF 2.0 partner that shares no code with the bridge. rnif_peer_test.go runs it.

It reads commands of the form VERB NAME [ARGUMENT...] [--STYLE...], where NAME is the number of an instance's request, and
prints the HTTP status of each. It prints a line for each message that it gets, and a line with FAULT for each broken rule.
It answers nothing by itself, so the test decides the order of events.
"""
import argparse, base64, email, hashlib, http.client, http.server, os, re, shlex, socket, socketserver
import ssl, subprocess, sys, tempfile, threading, time, traceback, urllib.parse, uuid
from pathlib import Path
from types import SimpleNamespace as Record
from xml.etree import ElementTree
from xml.sax.saxutils import escape

NAMESPACE = "http://www.rosettanet.org/RNIF/V02.00"
DTDS = {"ReceiptAcknowledgment": "AcknowledgmentOfReceipt_MS_V02_00.dtd",
        "Pip0A1FailureNotification": "0A1_MS_V02_00_FailureNotification.dtd"}
LOCATIONS = ["RN-Preamble", "RN-Delivery-Header", "RN-Service-Header", "RN-Service-Content"]
PIPS = {  # the activity, the two roles, and the actions
    "3A4": ("Request Purchase Order", ["Buyer", "Seller"], ["Purchase Order Request", "Purchase Order Confirmation"]),
    "3C3": ("Notify of Invoice", ["Invoice Provider", "Invoice Receiver"], ["Invoice Notification"]),
    "0A1": ("Distribute Notification of Failure", ["PIP Failure Notifier", "Failure Report Administrator"],
            ["Failure Notification"])}
STYLES = """bare loose http10 sync xmlns no-doctype utf-16 base64 quoted-printable clear container ber unsigned sha1
            quoted-signature stranger wrong-digest""".split()
TIME, IDENTIFIER = r"\d{8}T\d{6}\.\d{3}Z", r"\S(.{0,253}\S)?"
CODE, COMPONENT = r"(UNP|PRF|PKG)\.[A-Z]{4}\.[A-Z]+ERR", "Preamble|DeliveryHeader|ServiceHeader|ServiceContent|Attachment"
instances, seen, lock = {}, {}, threading.Lock()


def say(line):
    sys.stdout.write(line.replace("\n", " | ") + "\n")
    sys.stdout.flush()


def same(what, got, want):
    """Reports a fault and goes on, so that one run shows them all."""
    if got != want:
        say(f"FAULT in {what}: got {got!r}, want {want!r}")


def unique(what, value):
    same(f"the uniqueness of {what} {value}", (what, value) in seen, False)
    seen[what, value] = True


def cms(*arguments, data):
    done = subprocess.run([options.openssl, "cms", "-binary", *arguments], input=data, capture_output=True)
    if done.returncode:
        raise ValueError(done.stderr.decode())
    return done.stdout


# XML. Each layout is written once. To check a document, the peer writes what it must be, and compares the two.

def tag(path, *content):
    names = path.split("/")
    return "".join([f"<{name}>" for name in names] + list(content) + [f"</{name}>" for name in reversed(names)])


def leaf(path, value):
    return "" if value is None else tag(path, escape(str(value)))


def firm(path, name):
    duns, _, location = name.partition("/")
    site = leaf("locationID/Value", location or None)
    return tag(path + "/PartnerIdentification", leaf("GlobalBusinessIdentifier", duns), site)


def identity(action):
    return tag("ActionIdentity", leaf("GlobalBusinessActionCode", action.code),
               leaf("messageStandard/FreeFormText", "UBL" if action.ubl else None),
               leaf("standardVersion/VersionIdentifier", "2.1" if action.ubl else None))


def control(action):
    return tag("ActionControl", identity(action), leaf("messageTrackingID/InstanceIdentifier", action.tracking))


def headers(instance, m, sender, receiver):
    roles = PIPS[instance.pip][1][::1 if sender == instance.initiator else -1]
    manifest = [tag("Attachment", leaf("description/FreeFormText", a.description), leaf("GlobalMimeTypeQualifierCode", a.type),
                    leaf("UniversalResourceIdentifier", a.uri)) for a in m.attachments]
    content = identity(m) if m.code.endswith(" Action") else tag(
        "SignalIdentity", leaf("GlobalBusinessSignalCode", m.code), leaf("VersionIdentifier", "V02.00"))
    manifest += [leaf("numberOfAttachments/CountableAmount", len(manifest)), tag("ServiceContentControl", content)]
    origin, target = [leaf(side + "Role/GlobalPartnerRoleClassificationCode", role) +
                      leaf(side + "Service/GlobalBusinessServiceCode", role + " Service")
                      for side, role in zip(["from", "to"], roles)]
    reply = tag("inReplyTo", control(m.answers)) if m.answers else ""
    message = tag("MessageControl", origin, reply, tag("Manifest", *manifest), target)
    return [
        tag("Preamble", leaf("standardName/GlobalAdministeringAuthorityCode", "RosettaNet"),
            leaf("standardVersion/VersionIdentifier", "V02.00")),
        tag("DeliveryHeader", leaf("isSecureTransportRequired/AffirmationIndicator", m.secure),
            leaf("messageDateTime/DateTimeStamp", m.time), firm("messageReceiverIdentification", receiver),
            firm("messageSenderIdentification", sender), leaf("messageTrackingID/InstanceIdentifier", m.tracking)),
        tag("ServiceHeader/ProcessControl",
            tag("ActivityControl", leaf("BusinessActivityIdentifier", PIPS[instance.pip][0]), message),
            leaf("GlobalUsageCode", "Production"),
            leaf("partnerDefinedPIPPayloadBindingId/ProprietaryReferenceIdentifier", instance.binding),
            leaf("pipCode/GlobalProcessIndicatorCode", instance.pip), leaf("pipInstanceId/InstanceIdentifier", instance.id),
            leaf("pipVersion/VersionIdentifier", instance.version), firm("KnownInitiatingPartner", instance.initiator))]


def acknowledgment(digest):
    return tag("ReceiptAcknowledgment", leaf("NonRepudiationInformation/OriginalMessageDigest", digest))


def exception(code, text, component):
    at_receipt = code in ("UNP.MESG.DCRYPTERR", "UNP.SCON.READERR", "UNP.SCON.VALERR")
    return tag("Exception", tag("ExceptionDescription", leaf("errorClassification/GlobalMessageExceptionCode", code),
                                leaf("errorDescription/FreeFormText", text),
                                leaf("offendingMessageComponent/GlobalMessageComponentCode", component)),
               leaf("GlobalExceptionTypeCode", "Receipt Acknowledgment Exception" if at_receipt else "General Exception"))


def notification(failed, sender, receiver, value):
    """value(path, pattern, optional) supplies what the sender is free to choose."""
    def free(path, pattern=".+", optional=False, under=""):
        return leaf(path, value(under + path, pattern, optional))

    def role(side, name, who, *contact):
        chain, kind = [free(f"Global{code}Code", under=side + "//") for code in ("SupplyChain", "PartnerClassification")]
        business = tag("BusinessDescription", leaf("GlobalBusinessIdentifier", who[:9]), chain)
        return tag(side + "/PartnerRoleDescription", *contact, leaf("GlobalPartnerRoleClassificationCode", name),
                   tag("PartnerDescription", business, kind))

    contact = tag("ContactInformation", free("contactName/FreeFormText"), free("EmailAddress"),
                  free("facsimileNumber/CommunicationsNumber", optional=True), free("telephoneNumber/CommunicationsNumber"))
    return tag("Pip0A1FailureNotification", control(failed.actions[0]),  # the request, also when the response is at fault
               free("failedInitiatingDocumentDateTime/DateTimeStamp", failed.actions[0].time, True),
               free("failedInitiatingDocumentIdentifier/ProprietaryDocumentIdentifier", failed.name, True),
               role("fromRole", PIPS["0A1"][1][0], sender, contact), leaf("GlobalDocumentFunctionCode", "Request"),
               tag("ProcessIdentity", leaf("GlobalProcessIndicatorCode", failed.pip), leaf("InstanceIdentifier", failed.id),
                   leaf("VersionIdentifier", failed.version)),
               free("reason/FreeFormText"), free("thisDocumentGenerationDateTime/DateTimeStamp", TIME),
               free("thisDocumentIdentifier/ProprietaryDocumentIdentifier"), role("toRole", PIPS["0A1"][1][1], receiver))


def doctype(root):
    return f'<!DOCTYPE {root} SYSTEM "{DTDS.get(root, root + "_MS_V02_00.dtd")}">'


class Document:
    def __init__(self, data):
        self.data, self.root = data, ElementTree.fromstring(data.replace(f' xmlns="{NAMESPACE}"'.encode(), b"", 1))

    def value(self, path, pattern=".+", optional=False):
        text = self.root.findtext(".//" + path)
        if not (optional if text is None else re.fullmatch(pattern, text, re.DOTALL)):
            same(f"{self.root.tag}//{path}", text, pattern)
        return text

    def must_be(self, want):
        prolog = self.data.decode().partition("<" + self.root.tag)[0]
        same("the DOCTYPE", re.sub(r"^<\?xml .*?\?>", "", prolog).strip(), doctype(self.root.tag))
        got = re.sub(r">\s+<", "><", ElementTree.tostring(self.root, "unicode", short_empty_elements=False))
        default = "<PartnerIdentification>" + leaf("domain/FreeFormText", "DUNS")
        got = got.replace(default, "<PartnerIdentification>")
        start = max(0, len(os.path.commonprefix([got, want])) - 40)  # the report shows the first difference
        same(self.root.tag, got[start:start + 120], want[start:start + 120])


class Entity:
    """A MIME entity that keeps its exact bytes, which the email package does not."""

    def __init__(self, raw):
        head, self.body = raw.split(b"\r\n\r\n", 1)
        same("the line ends of a MIME header", re.findall(rb"[^\t -~]", head.replace(b"\r\n", b"")), [])
        self.raw, self.head = raw, email.message_from_bytes(head)
        self.type, self.id = self.head.get_content_type(), self.head["Content-ID"]
        self.encoding = self.head.get("Content-Transfer-Encoding", "7bit").lower()

    def parts(self, kind):
        same("a Content-Type", self.type, kind)
        same("the length of a boundary", len(self.head.get_boundary()) <= 70, True)
        _, *chunks, end = (b"\r\n" + self.body).split(b"\r\n--" + self.head.get_boundary().encode())
        same("the delimiters", [chunk[:2] for chunk in chunks] + [end.rstrip()], [b"\r\n"] * len(chunks) + [b"--"])
        parts = [Entity(chunk[2:]) for chunk in chunks]
        if kind == "multipart/related":
            same("the root", (self.head.get_param("type", "").lower(), self.head.get_param("start", parts[0].id)),
                 (parts[0].type, parts[0].id))
        return parts

    def data(self):
        if self.encoding == "binary":
            return self.body
        limit = {"base64": 76, "7bit": 998}[self.encoding]
        same(self.encoding, all(re.fullmatch(rb"[\t -~]{0,%d}" % limit, line) for line in self.body.split(b"\r\n")), True)
        return base64.b64decode(self.body.replace(b"\r\n", b""), validate=True) if self.encoding == "base64" else self.body


def unpack(wrapper, m):
    """Returns the parts in the clear, and notes the layers in m."""
    [message] = wrapper.parts("multipart/related")
    m.hash, m.digest, m.encrypted = "unsigned", None, "clear"
    if message.type == "multipart/signed":
        content, signature = message.parts("multipart/signed")
        same("the protocol", [message.head.get_param("protocol"), signature.type], ["application/pkcs7-signature"] * 2)
        with tempfile.NamedTemporaryFile(dir=".", buffering=0) as file:  # without -certfile, the certificate must be inside
            file.write(content.raw)
            cms("-verify", "-inform", "DER", "-content", file.name, "-CAfile", options.their_certificate, "-no-CApath",
                "-no-CAstore", "-purpose", "any", data=signature.data())
        printed = cms("-cmsout", "-print", "-inform", "DER", data=signature.data()).decode()
        same("whether the signature is detached", "eContent: <ABSENT>" in printed, True)
        m.hash = re.search(r"digestAlgorithm:\s+algorithm: (\w+)", printed)[1]
        same("micalg", message.head.get_param("micalg").lower().replace("-", ""), m.hash)
        m.digest, message = base64.b64encode(hashlib.new(m.hash, content.raw).digest()).decode(), content
    parts, envelope = message.parts("multipart/related"), []
    if len(parts) <= 4 and parts[-1].type == "application/pkcs7-mime":
        m.encrypted, envelope = {3: "container", 4: "payload"}[len(parts)], [parts.pop()]
        same("smime-type", envelope[0].head.get_param("smime-type"), "enveloped-data")
        parts += Entity(cms("-decrypt", "-inform", "DER", "-recip", options.key + ".crt", "-inkey", options.key + ".key",
                            data=envelope[0].data())).parts("multipart/related")
    same("the parts", [(p.type, p.head["Content-Location"]) for p in parts[:4]], [("application/xml", n) for n in LOCATIONS])
    for part in parts + envelope:
        same(f"the Content-ID of a part of {part.type}", bool(re.fullmatch(r"<[!-;=?-~]+>", part.id or "")), True)
        unique("Content-ID", part.id)
    m.outer = (envelope or parts)[-1]
    return parts


def by_id(id):
    return {instance.id: instance for instance in instances.values()}[id]


def receive(wrapper):
    """Checks a message of the bridge, keeps its files under got/, and returns the line to print."""
    m = Record(answers=None, attachments=[])
    parts = unpack(wrapper, m)
    preamble, delivery, service, content = [Document(part.data()) for part in parts[:4]]
    m.secure, m.time = delivery.value("AffirmationIndicator", "Yes|No"), delivery.value("DateTimeStamp", TIME)
    m.tracking, m.ubl = delivery.value("InstanceIdentifier", IDENTIFIER), "oasis" in content.root.tag
    unique("tracking id", m.tracking)
    id, root = service.value("pipInstanceId/InstanceIdentifier", IDENTIFIER), content.root.tag
    answered = service.value("inReplyTo//InstanceIdentifier", optional=True)
    if answered:
        instance = by_id(id)
        [m.answers] = [action for action in instance.actions if action.tracking == answered and action.ours]
        m.code, line = PIPS[instance.pip][2][-1] + " Action", "response"
    else:
        unique("instance", id)
        pip, line = service.value("GlobalProcessIndicatorCode"), "request"
        if pip == "0A1":
            failed = by_id(content.value("ProcessIdentity/InstanceIdentifier"))
            content.must_be(notification(failed, options.they, options.we, content.value))
            name, line = failed.name + "/0A1", content.value("reason/FreeFormText")
        else:
            name = content.value("{*}ID" if m.ubl else "thisDocumentIdentifier/ProprietaryDocumentIdentifier")
        instance = instances[name] = Record(name=name, pip=pip, id=id, initiator=options.they, version="V02.00", actions=[],
                                            binding="UBL" if m.ubl else None)
        m.code = PIPS[pip][2][0] + " Action"
    if root == "ReceiptAcknowledgment":
        m.code, line = "Receipt Acknowledgment", f"acknowledgment of copy {m.answers.copy}"
        content.must_be(acknowledgment(m.answers.digest))
    elif root == "Exception":
        code, text = content.value("GlobalMessageExceptionCode", CODE), content.value("FreeFormText")
        m.code, line = "Exception", f"Exception {code}: {text}"
        content.must_be(exception(code, text, content.value("GlobalMessageComponentCode", COMPONENT, True)))
        same(f"whether the Exception for {instance.name} is encrypted", m.encrypted != "clear" or not m.answers.encrypted, True)
    else:
        m.ours, line = False, f"{line} ({m.hash} {m.encrypted} {m.outer.encoding})"
        instance.actions.append(m)
    if not m.code.endswith(" Action"):
        same(f"whether the signal for {instance.name} is signed", m.digest is not None or not m.answers.digest, True)
        same("the attachments of a signal", len(parts), 4)
    folder, files = Path("got", instance.name), {part.id[1:-1]: part for part in parts[4:]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ("action.xml" if m.code.endswith(" Action") else "signal.xml")).write_bytes(content.data)
    for entry in service.root.iter("Attachment"):
        uri = entry.findtext("UniversalResourceIdentifier")
        part = files.pop(urllib.parse.unquote(re.fullmatch(r"cid:(\S+)", uri)[1]))
        m.attachments.append(Record(uri=uri, type=part.type, description=entry.findtext("description/FreeFormText")))
        (folder / Path(part.head.get_filename()).name).write_bytes(part.data())
    same("the attachments that the manifest lacks", list(files), [])
    for document, want in zip([preamble, delivery, service], headers(instance, m, options.they, options.we)):
        document.must_be(want)
    return f"{instance.name}: {line}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fields = ["x-RN-Version", "x-RN-Response-Type", "Content-Length", "Transfer-Encoding"]
        same("HTTP", [self.path] + [self.headers.get_all(field) for field in fields],
             ["/in", ["RosettaNet/V02.00"], ["async"], [str(len(body))], None])
        with lock:
            if body not in seen:  # only the same bytes may have the same ids
                seen[body] = receive(Entity(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body))
            say("got " + seen[body])
        self.send_response_only(202)
        self.send_header("Content-Length", "0")
        self.end_headers()


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def handle_error(self, request, address):
        say("FAULT that ends the reading of a message: " + traceback.format_exc())


def pack(xml, m, style):
    """Returns the HTTP fields and the body, and notes the layers in m."""
    def entity(kind, body, *fields):
        kind = kind.replace("application/xml", "Application/XML").replace("; ", ";\r\n\t") if "loose" in style else kind
        return "\r\n".join([f"Content-Type: {kind}", *fields, "", ""]).encode() + body

    def part(kind, data, *fields, id=None, encoding=min(style & {"base64", "quoted-printable"}, default="binary")):
        if encoding == "base64":
            data = base64.encodebytes(data).replace(b"\n", b"\r\n")
        elif encoding == "quoted-printable":  # the standard library's encoder writes some lines too long
            data = b"=\r\n".join(re.sub(rb"[^!-<>-~]", lambda c: b"=%02X" % ord(c[0]), data[i:i + 25])
                                 for i in range(0, len(data), 25))
        id = id or f"{uuid.uuid4()}@peer.example"
        return entity(kind, data, f"Content-Transfer-Encoding: {encoding}",
                      f"Content-ID: {id}" if "loose" in style else f"Content-ID: <{id}>", *fields)

    def multipart(kind, parts):
        boundary = f"----=_Part_{uuid.uuid4().hex}"
        body = b"".join(f"--{boundary}\r\n".encode() + p + b"\r\n" for p in parts) + f"--{boundary}--\r\n".encode()
        return entity(f'{kind}; boundary="{boundary}"', (b"This is MIME.\r\n" if "loose" in style else b"") + body)

    def serialize(text):
        root, charset = re.match(r"<(\w+)", text)[1], "UTF-16" if "utf-16" in style else "UTF-8"
        if "xmlns" in style and not root.startswith("Pip"):
            text = text.replace(">", f' xmlns="{NAMESPACE}">', 1)
        text = re.sub(r"><(?!/)", ">\r\n  <", text) if "loose" in style else text
        text = text if "no-doctype" in style else f"{doctype(root)}\n{text}"
        return f'<?xml version="1.0" encoding="{charset}"?>\n{text}'.encode(charset)

    related, ber = 'multipart/related; type="application/xml"', ["-stream"] if "ber" in style else []
    parts = [part("application/xml", x if isinstance(x, bytes) else serialize(x), "Content-Location: " + location)
             for x, location in zip(xml, LOCATIONS)]
    parts += [part(a.type, Path(a.description).read_bytes(), id=a.uri[4:]) for a in m.attachments]
    m.digest, m.encrypted, kind = None, "clear" not in style, "multipart/related"
    if m.encrypted:
        first = 2 if "container" in style else 3
        inner = multipart(related, parts[first:])
        envelope = cms("-encrypt", "-aes128", "-outform", "DER", *ber, options.their_certificate, data=inner)
        parts[first:] = [part("application/pkcs7-mime; smime-type=enveloped-data; name=smime.p7m", envelope)]
    message = multipart(related, parts)
    if "unsigned" not in style:
        key, hash = "stranger" if "stranger" in style else options.key, "sha1" if "sha1" in style else "sha256"
        signature = cms("-sign", "-md", hash, "-signer", key + ".crt", "-inkey", key + ".key", "-outform", "DER", data=message)
        m.digest, kind = base64.b64encode(hashlib.new(hash, message).digest()).decode(), "multipart/signed"
        encoding = "quoted-printable" if "quoted-signature" in style else "binary" if "ber" in style else "base64"
        message = multipart(f'{kind}; protocol="application/pkcs7-signature"; micalg={hash}',
                            [message, part("application/pkcs7-signature; name=smime.p7s", signature, encoding=encoding)])
    return (message if "bare" in style else multipart(f'multipart/related; type="{kind}"', [message])).split(b"\r\n\r\n", 1)


def post(head, body, style):
    url = urllib.parse.urlsplit(options.url)
    lines = [f"POST {url.path} HTTP/1.0"] if "http10" in style else [f"POST {url.path} HTTP/1.1", f"Host: {url.netloc}"]
    lines += [head.decode(), f"Content-Length: {len(body)}", "x-RN-Version: RosettaNet/V02.00"]
    lines += ["x-RN-Response-Type: sync"] if "sync" in style else [] if "loose" in style else ["X-RN-RESPONSE-TYPE: Async"]
    connection = socket.create_connection((url.hostname, url.port))
    if url.scheme == "https":
        connection = ssl.create_default_context(cafile=options.tls[1]).wrap_socket(connection, server_hostname=url.hostname)
    with connection, http.client.HTTPResponse(connection) as response:
        connection.sendall("\r\n".join(lines + ["", ""]).encode() + body)
        response.begin()
        return response.status


def compose(verb, name, arguments, style):
    """Returns the message for a command."""
    now = time.strftime("%Y%m%dT%H%M%S.000Z", time.gmtime())
    m = Record(answers=None, attachments=[], ubl=False, ours=True, copy=1, secure="No")
    if verb == "notify":  # REASON
        free = {"reason": arguments[0], "thisDocumentGenerationDateTime": now, "thisDocumentIdentifier": uuid.uuid4().hex,
                "contactName": "Desk", "EmailAddress": "desk@peer.example", "telephoneNumber": "555 0100",
                "GlobalSupplyChainCode": "Electronic Components", "GlobalPartnerClassificationCode": "Manufacturer"}
        m.content = notification(instances[name], options.we, options.they,
                                 lambda path, *_: free.get(path.split("//")[-1].split("/")[0]))
        name, pip = name + "/0A1", "0A1"
    elif verb in ("request", "respond"):  # PIP DOCUMENT ATTACHMENT...
        pip, m.content = arguments[0], Path(arguments[1]).read_bytes()
        m.ubl = b"oasis" in m.content
        m.attachments = [Record(uri=f"cid:{uuid.uuid4()}@peer.example", type="application/pdf", description=file)
                         for file in arguments[2:]]
    if verb in ("notify", "request"):  # the version and the binding are not the bridge's defaults, so that it must copy them
        instances[name] = Record(name=name, pip=pip, id=uuid.uuid4().hex, initiator=options.we, actions=[],
                                 version="V02.00" if pip == "0A1" else "V02.02", binding="PEER-UBL" if m.ubl else None)
        m.code = PIPS[pip][2][0] + " Action"
    instance = instances[name]
    if verb in ("respond", "acknowledge", "refuse"):
        m.answers = [action for action in instance.actions if not action.ours][-1]
    if verb == "respond":
        m.code = PIPS[pip][2][1] + " Action"
    elif verb == "acknowledge":
        digest = "AAAAAAAA" + m.answers.digest[8:] if "wrong-digest" in style else m.answers.digest
        m.code, m.content = "Receipt Acknowledgment", acknowledgment(digest)
    elif verb == "refuse":  # CODE TEXT
        m.code, m.content = "Exception", exception(*arguments, "ServiceContent")
    elif verb == "resend":  # packed anew, with a new tracking id
        m = Record(**vars([action for action in instance.actions if action.ours][-1]))
        m.copy += 1
    m.time, m.tracking = now, uuid.uuid4().hex
    if m.code.endswith(" Action"):
        instance.actions.append(m)
    return pack(headers(instance, m, options.we, options.they) + [m.content], m, style)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("openssl", "port", "url", "key", "their-certificate", "we", "they"):  # we and they are DUNS[/LOCATION]
        parser.add_argument("--" + name, required=True)
    parser.add_argument("--tls", nargs=2, metavar=("OUR-CERTIFICATE", "THEIR-CERTIFICATE"))
    options = parser.parse_args()
    server = Server(("127.0.0.1", int(options.port)), Handler)
    if options.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options.tls[0], options.key + ".key")
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    say("ready")
    for number, command in enumerate(sys.stdin, 1):
        verb, name, *words = shlex.split(command)
        style = {word[2:] for word in words if word.startswith("--")}
        same("the unknown styles of a command", style - set(STYLES), set())
        with lock:
            message = compose(verb, name, [word for word in words if not word.startswith("--")], style)
        say(f"command {number}: {post(*message, style)}")
