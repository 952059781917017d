import com.sun.net.httpserver.*;
import java.io.*;
import java.net.*;
import java.nio.file.*;
import java.security.*;
import java.security.cert.*;
import java.security.spec.*;
import java.util.*;
import javax.mail.internet.*;
import org.bouncycastle.cert.jcajce.JcaCertStore;
import org.bouncycastle.cms.*;
import org.bouncycastle.cms.jcajce.*;
import org.bouncycastle.mail.smime.*;
import org.bouncycastle.util.io.pem.PemReader;

/**
 * An AS2 partner whose MIME and cryptography are those of JavaMail and Bouncy Castle, as in OpenAS2. It runs in a folder with
 * java.key, java.crt and ours.crt. It answers what is posted to it. For each line "NAME FILE DIGEST CIPHER COMPRESSION ENCODING"
 * on stdin it posts a file. It prints one line for each message.
 */
public class Peer {
    static PrivateKey key;
    static X509Certificate own, other;

    public static void main(String[] args) throws Exception {
        Security.addProvider(new org.bouncycastle.jce.provider.BouncyCastleProvider());
        byte[] der = new PemReader(new FileReader("java.key")).readPemObject().getContent();
        key = KeyFactory.getInstance("RSA").generatePrivate(new PKCS8EncodedKeySpec(der));
        own = certificate("java.crt");
        other = certificate("ours.crt");
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
        server.createContext("/", exchange -> {
            try {
                answer(exchange);
            } catch (Exception e) {
                e.printStackTrace();
            }
            exchange.close();
        });
        server.start();
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
            send(new URL(args[1]), lines.nextLine().split(" "));
        }
    }

    static X509Certificate certificate(String file) throws Exception {
        return (X509Certificate) CertificateFactory.getInstance("X.509").generateCertificate(new FileInputStream(file));
    }

    static MimeBodyPart part(String type, byte[] body) throws Exception {
        InternetHeaders headers = new InternetHeaders();
        headers.setHeader("Content-Type", type);
        return new MimeBodyPart(headers, body);
    }

    static byte[] bytes(MimeBodyPart part) throws Exception {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        part.writeTo(out);
        return out.toByteArray();
    }

    static String hash(String algorithm, byte[] data) throws Exception {
        return Base64.getEncoder().encodeToString(MessageDigest.getInstance(algorithm).digest(data));
    }

    static MimeBodyPart multipart(MimeMultipart parts) throws Exception {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        parts.writeTo(out);
        return part(parts.getContentType(), out.toByteArray());
    }

    static MimeBodyPart sign(MimeBodyPart content, String digest) throws Exception {
        SMIMESignedGenerator generator = new SMIMESignedGenerator("binary");
        generator.addSignerInfoGenerator(
            new JcaSimpleSignerInfoGeneratorBuilder().build(digest.replace("-", "") + "withRSA", key, own));
        generator.addCertificates(new JcaCertStore(List.of(own)));
        return multipart(generator.generate(content));
    }

    static MimeBodyPart verify(MimeBodyPart signed) throws Exception {
        SMIMESigned message = new SMIMESigned(new MimeMultipart(new MimePartDataSource(signed)), "binary");
        SignerInformation signer = message.getSignerInfos().getSigners().iterator().next();
        if (!signer.verify(new JcaSimpleSignerInfoVerifierBuilder().build(other))) {
            throw new SecurityException("the signature is wrong");
        }
        return message.getContent();
    }

    static MimeBodyPart compress(MimeBodyPart content) throws Exception {
        SMIMECompressedGenerator generator = new SMIMECompressedGenerator();
        generator.setContentTransferEncoding("binary");
        return new MimeBodyPart(new ByteArrayInputStream(bytes(generator.generate(content, new ZlibCompressor()))));
    }

    static void send(URL url, String[] line) throws Exception {
        String name = line[0], digest = line[2], cipher = line[3], compression = line[4], encoding = line[5];
        byte[] document = Files.readAllBytes(Path.of(line[1]));
        MimeBodyPart part = part("application/edi-x12", encoding.equals("base64") ? Base64.getMimeEncoder().encode(document) : document);
        part.setHeader("Content-Transfer-Encoding", encoding);
        part.setHeader("Content-Disposition", "attachment; filename=an order.edi");
        boolean signs = !digest.equals("none"), plain = !signs && cipher.equals("none") && compression.equals("none");
        String algorithm = signs ? digest : "SHA-256";
        if (signs && compression.equals("before-signing")) {
            part = compress(part);
        }
        String mic = hash(algorithm, plain ? document : bytes(part));
        if (signs) {
            part = sign(part, digest);
        }
        if (compression.equals("after-signing") || !signs && compression.equals("before-signing")) {
            part = compress(part);
        }
        if (!cipher.equals("none")) {
            SMIMEEnvelopedGenerator generator = new SMIMEEnvelopedGenerator();
            generator.addRecipientInfoGenerator(new JceKeyTransRecipientInfoGenerator(other));
            var oid = Map.of("aes-256-cbc", CMSAlgorithm.AES256_CBC, "aes-128-cbc", CMSAlgorithm.AES128_CBC,
                "3des", CMSAlgorithm.DES_EDE3_CBC).get(cipher);
            part = new MimeBodyPart(new ByteArrayInputStream(bytes(generator.generate(part, new JceCMSContentEncryptorBuilder(oid).build()))));
        }
        HttpURLConnection post = (HttpURLConnection) url.openConnection();
        post.setDoOutput(true);
        post.setRequestProperty("Content-Type", part.getContentType().replaceAll("\\s+", " "));
        post.setRequestProperty("AS2-From", name);
        post.setRequestProperty("AS2-To", "SUPPLIER");
        post.setRequestProperty("Message-ID", "<" + UUID.randomUUID() + "@java>");
        post.setRequestProperty("Disposition-Notification-To", "java");
        post.setRequestProperty("Disposition-Notification-Options",
            "signed-receipt-protocol=optional, pkcs7-signature; signed-receipt-micalg=optional, " + algorithm);
        part.getInputStream().transferTo(post.getOutputStream());
        MimeBodyPart report = verify(part(post.getContentType(), post.getInputStream().readAllBytes()));
        InternetHeaders fields = new InternetHeaders(new MimeMultipart(new MimePartDataSource(report)).getBodyPart(1).getInputStream());
        boolean right = (mic + ", " + algorithm).equals(fields.getHeader("Received-Content-MIC", null));
        System.out.println("sent " + line[1] + ": " + fields.getHeader("Disposition", null).split("; ")[1] + ", MIC " + right);
    }

    static void answer(HttpExchange exchange) throws Exception {
        Headers headers = exchange.getRequestHeaders();
        byte[] covered = exchange.getRequestBody().readAllBytes();
        MimeBodyPart part = part(headers.getFirst("Content-Type"), covered);
        String layers = "";
        for (boolean signed = false; ; ) {
            String type = part.getContentType();
            if (type.contains("enveloped-data")) {
                RecipientInformation recipient = new SMIMEEnveloped(part).getRecipientInfos().get(new JceKeyTransRecipientId(own));
                part = SMIMEUtil.toMimeBodyPart(recipient.getContent(new JceKeyTransEnvelopedRecipient(key)));
            } else if (type.contains("compressed-data")) {
                part = SMIMEUtil.toMimeBodyPart(new SMIMECompressed(part).getContent(new ZlibExpanderProvider()));
            } else if (part.isMimeType("multipart/signed")) {
                part = verify(part);
            } else {
                break;
            }
            layers += type.replaceAll("(?s).*(enveloped|compressed|multipart/signed).*", " $1");
            if (!signed) {
                covered = bytes(part);
            }
            signed = layers.contains("signed");
        }
        String algorithm = headers.getFirst("Disposition-Notification-Options").replaceAll(".*, ", "");
        MimeMultipart report = new MimeMultipart("report; report-type=disposition-notification");
        report.addBodyPart(part("text/plain", "Received.\r\n".getBytes()));
        report.addBodyPart(part("message/disposition-notification", ("Original-Message-ID: " + headers.getFirst("Message-ID")
            + "\r\nDisposition: automatic-action/MDN-sent-automatically;\r\n processed\r\nReceived-Content-MIC: "
            + hash(algorithm, covered) + ", " + algorithm + "\r\n\r\n").getBytes()));
        MimeBodyPart mdn = sign(multipart(report), "SHA-256");
        System.out.println("got from " + headers.getFirst("AS2-To") + layers + ": " + hash("SHA-256", part.getInputStream().readAllBytes()));
        exchange.getResponseHeaders().set("Content-Type", mdn.getContentType().replaceAll("\\s+", " "));
        exchange.sendResponseHeaders(200, 0);
        mdn.getInputStream().transferTo(exchange.getResponseBody());
    }
}
