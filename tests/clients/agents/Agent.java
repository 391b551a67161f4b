import java.net.URI;
import java.net.http.*;

/** Agent BODY URL... */
public class Agent {
    public static void main(String[] words) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int at = 1; at < words.length; at++) {
            var request = HttpRequest.newBuilder(URI.create(words[at])).POST(HttpRequest.BodyPublishers.ofString(words[0]));
            System.out.println(client.send(request.build(), HttpResponse.BodyHandlers.ofString()).body());
        }
        System.exit(0);
    }
}
