import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Converts a bundle of PEM certificates into a trust store: TrustStore BUNDLE STORE. */
public class TrustStore {
    public static void main(String[] args) throws Exception {
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        try (var bundle = new FileInputStream(args[0])) {
            for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(bundle)) {
                store.setCertificateEntry("authority" + store.size(), certificate);
            }
        }
        try (var file = new FileOutputStream(args[1])) {
            store.store(file, new char[0]);
        }
    }
}
