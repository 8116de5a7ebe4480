// Encode, decode, and read an error. Run: java examples/Example.java (Java 17 or later)
// The JDK has no JSON library, so this prints the answers as they come. In a project, use Jackson or Gson.

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;

public class Example {
    static final String BASE = System.getenv().getOrDefault("TOKSERVE_URL", "http://localhost:8000");
    static final HttpClient CLIENT = HttpClient.newHttpClient();

    static class Refusal extends IOException {
        Refusal(String body) {
            super(body);
        }
    }

    static String post(String path, String json) throws IOException, InterruptedException {
        var request = HttpRequest.newBuilder(URI.create(BASE + path))
                .header("Content-Type", "application/json")
                .header("Authorization", "Bearer " + System.getenv().getOrDefault("TOKSERVE_API_KEY", ""))
                .timeout(Duration.ofMinutes(1))
                .POST(HttpRequest.BodyPublishers.ofString(json))
                .build();
        var response = CLIENT.send(request, HttpResponse.BodyHandlers.ofString());
        if (response.statusCode() != 200) {
            throw new Refusal(response.body());
        }
        return response.body();
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        // Java indexes strings by UTF-16 unit, so these offsets suit String.substring.
        System.out.println(post("/encode", """
                {"tokenizer": "gpt2", "text": "Un caf\u00e9 noir", "return_offsets_mapping": true, "offset_unit": "utf16"}
                """));
        System.out.println(post("/decode", """
                {"tokenizer": "gpt2", "ids": [3118, 40304, 645, 343]}
                """));
        try {
            post("/encode", """
                    {"tokenizer": "gtp2", "text": "Hi"}
                    """);
        } catch (Refusal refusal) {
            System.out.println(refusal.getMessage());
        }
    }
}
