import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.security.KeyStore;
import java.security.MessageDigest;
import java.security.cert.CertificateFactory;
import java.util.HexFormat;
import java.util.concurrent.FutureTask;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** A client on java.net.http. See harness/clients.py for the commands. */
public class Client {
  private static final int CHUNK_SIZE = 64 << 10;
  private static final int FIRST_PART_SIZE = 1 << 20;

  private final HttpClient client;
  private final URI url;

  private Client(String version, String caFile, String address) throws Exception {
    client =
        HttpClient.newBuilder()
            .version(version.equals("2") ? HttpClient.Version.HTTP_2 : HttpClient.Version.HTTP_1_1)
            .sslContext(trusting(caFile))
            .build();
    url = URI.create(address);
  }

  private static SSLContext trusting(String caFile) throws Exception {
    var store = KeyStore.getInstance(KeyStore.getDefaultType());
    store.load(null, null);
    try (var file = new FileInputStream(caFile)) {
      store.setCertificateEntry(
          "ca", CertificateFactory.getInstance("X.509").generateCertificate(file));
    }
    var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    trust.init(store);
    var context = SSLContext.getInstance("TLS");
    context.init(null, trust.getTrustManagers(), null);
    return context;
  }

  private HttpResponse<InputStream> get(String... headers) throws Exception {
    var request = HttpRequest.newBuilder(url);
    if (headers.length > 0) request.headers(headers);
    return client.send(request.build(), BodyHandlers.ofInputStream());
  }

  /** Reads the body, which continues the bytes in start, and prints the outcome. */
  private static void finish(HttpResponse<InputStream> response, byte[] start, int pause)
      throws Exception {
    var digest = MessageDigest.getInstance("SHA-256");
    digest.update(start);
    try (var body = response.body()) {
      for (byte[] chunk; (chunk = body.readNBytes(CHUNK_SIZE)).length > 0; Thread.sleep(pause)) {
        digest.update(chunk);
      }
    }
    System.out.printf(
        "%s %d %s%n",
        response.version() == HttpClient.Version.HTTP_2 ? "2" : "1.1",
        response.statusCode(),
        HexFormat.of().formatHex(digest.digest()));
  }

  private void download(int pause) throws Exception {
    var whole = get();
    finish(whole, new byte[0], pause);
    String tag = whole.headers().firstValue("ETag").orElseThrow();
    byte[] start;
    try (var abandoned = get().body()) {
      start = abandoned.readNBytes(FIRST_PART_SIZE);
    }
    finish(get("Range", "bytes=" + start.length + "-", "If-Range", tag), start, pause);
    finish(get("If-None-Match", tag), new byte[0], 0);
  }

  private boolean succeeds() throws InterruptedException {
    try {
      var response = client.send(HttpRequest.newBuilder(url).build(), BodyHandlers.discarding());
      if (response.statusCode() == 200 && response.version() == client.version()) return true;
      System.err.println(response + " over " + response.version());
    } catch (IOException error) {
      System.err.println(error);
    }
    return false;
  }

  private void repeat() throws InterruptedException {
    var input = new FutureTask<>(System.in::readAllBytes);
    new Thread(input).start();
    int successes = 0;
    int failures = 0;
    do {
      if (succeeds()) {
        successes++;
      } else {
        failures++;
      }
      if (successes + failures == 1) System.out.println("started");
    } while (!input.isDone());
    System.out.println(successes + " " + failures);
  }

  public static void main(String[] args) throws Exception {
    var client = new Client(args[1], args[2], args[3]);
    switch (args[0]) {
      case "download" -> client.download(Integer.parseInt(args[4]));
      case "repeat" -> client.repeat();
      default -> throw new IllegalArgumentException("unknown command " + args[0]);
    }
    System.exit(0);
  }
}
