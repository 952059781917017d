import java.io.*;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import javax.xml.transform.*;
import javax.xml.transform.stream.StreamSource;
import net.sf.saxon.lib.Feature;
import net.sf.saxon.s9api.*;
import net.sf.saxon.trans.XPathException;

/**
 * Compiles one stylesheet, and applies it to each document on stdin until that ends. A document is its length and its
 * bytes. An answer is a letter, a length and bytes: R for a report, and E for why the stylesheet has given none.
 */
public class Rules {
    /** The text of the stylesheet, and of those that it includes. */
    static final StringBuilder sources = new StringBuilder();

    static final String REFUSAL = "rules can read only the XML files that they name themselves, as in document('codes.xml')";
    /** The function document() takes a refusal for an empty file, which would pass for a verdict. */
    static boolean refused;

    public static void main(String[] args) throws Exception {
        DataOutputStream out = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out)));
        System.setOut(System.err);
        // The function parse-xml() would otherwise read the entities in a text that the document gives it.
        System.setProperty("javax.xml.accessExternalDTD", "");
        System.setProperty("javax.xml.parsers.SAXParserFactory", "com.sun.org.apache.xerces.internal.jaxp.SAXParserFactoryImpl");
        Processor saxon = new Processor(false);
        saxon.setConfigurationProperty(Feature.ALLOW_EXTERNAL_FUNCTIONS, false);
        XsltCompiler compiler = saxon.newXsltCompiler();
        compiler.setURIResolver(Rules::include);
        XsltExecutable rules = compiler.compile(include(new File(args[0]).toURI().toString(), ""));
        saxon.getUnderlyingConfiguration().setURIResolver(Rules::named);
        saxon.getUnderlyingConfiguration().setUnparsedTextURIResolver((uri, encoding, config) -> { throw refusal(); });
        saxon.getUnderlyingConfiguration().setCollectionFinder((context, uri) -> { throw refusal(); });

        DataInputStream in = new DataInputStream(new BufferedInputStream(System.in));
        while (true) {
            byte[] document;
            try {
                document = new byte[in.readInt()];
                in.readFully(document);
            } catch (EOFException e) {
                return;
            }
            ByteArrayOutputStream answer = new ByteArrayOutputStream();
            out.writeByte(apply(saxon, rules, document, answer));
            out.writeInt(answer.size());
            answer.writeTo(out);
            out.flush();
        }
    }

    static char apply(Processor saxon, XsltExecutable rules, byte[] document, ByteArrayOutputStream answer) throws IOException {
        try {
            Serializer report = saxon.newSerializer(answer);
            report.setOutputProperty(Serializer.Property.ENCODING, "UTF-8");
            report.setOutputProperty(Serializer.Property.METHOD, "xml");
            report.setOutputProperty(Serializer.Property.INDENT, "no");
            XsltTransformer run = rules.load();
            run.setURIResolver(Rules::named);
            run.setSource(new StreamSource(new ByteArrayInputStream(document)));
            run.setDestination(report);
            refused = false;
            run.transform();
            if (refused) {
                throw new SaxonApiException(REFUSAL);
            }
            return 'R';
        } catch (SaxonApiException e) {
            answer.reset();
            answer.write(String.valueOf(refused ? REFUSAL : e.getMessage()).getBytes(StandardCharsets.UTF_8));
            return 'E';
        }
    }

    static XPathException refusal() {
        refused = true;
        return new XPathException(REFUSAL);
    }

    static File file(String href, String base) throws XPathException {
        try {
            return new File(URI.create(base).resolve(href.isEmpty() ? base : href.replace(" ", "%20")));
        } catch (IllegalArgumentException | NullPointerException e) {
            throw refusal();
        }
    }

    static Source include(String href, String base) throws TransformerException {
        File file = file(href, base);
        try {
            sources.append(new String(Files.readAllBytes(file.toPath()), StandardCharsets.UTF_8));
        } catch (IOException e) {
            throw new XPathException(e);
        }
        return new StreamSource(file);
    }

    /** Code lists are in files beside some rules. A name that comes from the document is not among those in the rules. */
    static Source named(String href, String base) throws TransformerException {
        if (!href.isEmpty() && sources.indexOf("('" + href + "'") < 0 && sources.indexOf("(\"" + href + "\"") < 0) {
            throw refusal();
        }
        File file = file(href, base);
        if (!file.canRead()) { // a fault of the installation, which must not pass for one of the document
            System.err.println("the rules need the file " + file + ", which is missing");
            System.exit(1);
        }
        return new StreamSource(file);
    }
}
