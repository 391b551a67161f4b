import java.io.FileInputStream;
import java.net.URI;
import java.net.http.*;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.*;

/** Posting QUESTION URL...: posts to each URL in turn, and prints each answer as it comes. */
public class Posting {
    static SSLContext trusting(String file) throws Exception {
        var store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        for (var one : CertificateFactory.getInstance("X.509").generateCertificates(new FileInputStream(file))) {
            store.setCertificateEntry("authority " + store.size(), one);
        }
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }

    public static void main(String[] words) throws Exception {
        var client = HttpClient.newBuilder().sslContext(trusting(System.getenv("SSL_CERT_FILE"))).build();
        for (int at = 1; at < words.length; at++) {
            var request = HttpRequest.newBuilder(URI.create(words[at])).POST(HttpRequest.BodyPublishers.ofString(words[0]));
            System.out.print(client.send(request.build(), HttpResponse.BodyHandlers.ofString()).body());
        }
        System.exit(0);
    }
}
