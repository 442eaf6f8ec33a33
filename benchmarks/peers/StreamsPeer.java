import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Dedupes, joins and decides on Kafka Streams, exactly once, with ids in RocksDB and cached Thompson shares.
 *
 * <p>It is spared work that adbandit does: records come keyed by id, ids never expire, and counts stay in memory.
 * Arguments: broker, events topic, name, state directory, ads, threads, milliseconds between commits.
 */
public class StreamsPeer {
    static final long WINDOW_MS = 3_600_000, SHARES_AGE_MS = 400;
    static final int SAMPLES = 2000;
    static final ObjectMapper MAPPER = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    static final ObjectReader MESSAGES = MAPPER.readerFor(Message.class);
    static final ObjectWriter DECISIONS = MAPPER.writerFor(Decision.class);
    static final Map<String, Experiment> EXPERIMENTS = new ConcurrentHashMap<>();
    static String[] ads;

    public static class Message {
        public String type, experiment, id, arm;
        public long ts;
    }

    public record Decision(String experiment, String id, String arm, double probability, long decided_at) {}

    /** The winners of many Thompson draws, so that a decision is one random pick among them. */
    record Shares(int[] winners, int[] wins, long madeAt) {}

    static class Experiment {
        final AtomicLongArray shown = new AtomicLongArray(ads.length), clicked = new AtomicLongArray(ads.length);
        volatile Shares shares;

        Shares sharesAt(long now) {
            if (shares == null || now - shares.madeAt() > SHARES_AGE_MS) {
                int[] winners = new int[SAMPLES], wins = new int[ads.length];
                for (int sample = 0; sample < SAMPLES; sample++) wins[winners[sample] = bestDraw()]++;
                shares = new Shares(winners, wins, now);
            }
            return shares;
        }

        /** By the normal approximation to each ad's Beta posterior, which is cheaper than the real one. */
        int bestDraw() {
            int best = 0;
            double highest = Double.NEGATIVE_INFINITY;
            for (int ad = 0; ad < ads.length; ad++) {
                double trials = shown.get(ad) + 2, rate = (clicked.get(ad) + 1) / trials;
                double drawn = rate + ThreadLocalRandom.current().nextGaussian() * Math.sqrt(rate * (1 - rate) / trials);
                if (drawn > highest) {
                    highest = drawn;
                    best = ad;
                }
            }
            return best;
        }
    }

    static class Optimizer implements Processor<byte[], byte[], byte[], byte[]> {
        static final int SHOWN_AT = 0, CLICKED_AT = 8, AD = 16, VIEW_BYTES = 20;
        ProcessorContext<byte[], byte[]> context;
        KeyValueStore<byte[], byte[]> views;

        @Override
        public void init(ProcessorContext<byte[], byte[]> context) {
            this.context = context;
            views = context.getStateStore("views");
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            try {
                Message message = MESSAGES.readValue(record.value());
                Experiment experiment = EXPERIMENTS.computeIfAbsent(message.experiment, name -> new Experiment());
                if (message.type.equals("request")) {
                    context.forward(record.withValue(DECISIONS.writeValueAsBytes(decide(message, experiment))));
                } else {
                    learn(record.key(), message, experiment);
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        Decision decide(Message request, Experiment experiment) {
            long now = context.currentSystemTimeMs();
            Shares shares = experiment.sharesAt(now);
            int ad = shares.winners()[ThreadLocalRandom.current().nextInt(SAMPLES)];
            return new Decision(request.experiment, request.id, ads[ad], (double) shares.wins()[ad] / SAMPLES, now);
        }

        void learn(byte[] id, Message event, Experiment experiment) {
            byte[] stored = views.get(id);
            ByteBuffer view = ByteBuffer.wrap(stored == null ? new byte[VIEW_BYTES] : stored);
            boolean isImpression = event.type.equals("impression");
            if (view.getLong(isImpression ? SHOWN_AT : CLICKED_AT) != 0) return;
            view.putLong(isImpression ? SHOWN_AT : CLICKED_AT, event.ts);
            if (isImpression) {
                view.putInt(AD, Integer.parseInt(event.arm, 3, event.arm.length(), 10));
                experiment.shown.incrementAndGet(view.getInt(AD));
            }
            long shownAt = view.getLong(SHOWN_AT), clickedAt = view.getLong(CLICKED_AT);
            if (shownAt != 0 && clickedAt != 0 && clickedAt - shownAt <= WINDOW_MS) {
                experiment.clicked.incrementAndGet(view.getInt(AD));
            }
            views.put(id, view.array());
        }
    }

    public static void main(String[] arguments) {
        ads = IntStream.range(0, Integer.parseInt(arguments[4])).mapToObj(ad -> "ad " + ad).toArray(String[]::new);
        Properties settings = new Properties();
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[0]);
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, arguments[2]);
        settings.put(StreamsConfig.STATE_DIR_CONFIG, arguments[3]);
        settings.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, arguments[5]);
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, arguments[6]);
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.POLL_MS_CONFIG, Math.min(Long.parseLong(arguments[6]), 100));
        settings.put(StreamsConfig.producerPrefix("batch.size"), 256 * 1024);
        settings.put(StreamsConfig.consumerPrefix("max.poll.records"), 10_000);
        var bytes = Serdes.ByteArray();
        Topology topology = new Topology()
            .addSource("events", bytes.deserializer(), bytes.deserializer(), arguments[1])
            .addProcessor("optimizer", Optimizer::new, "events")
            .addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("views"), bytes, bytes), "optimizer")
            .addSink("decisions", arguments[2] + ".decisions", bytes.serializer(), bytes.serializer(), "optimizer");
        KafkaStreams streams = new KafkaStreams(topology, settings);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            streams.close();
            long impressions = 0, clicks = 0;
            for (Experiment experiment : EXPERIMENTS.values()) {
                for (int ad = 0; ad < ads.length; ad++) {
                    impressions += experiment.shown.get(ad);
                    clicks += experiment.clicked.get(ad);
                }
            }
            System.out.printf("{\"impressions\": %d, \"clicks\": %d}%n", impressions, clicks);
        }));
        streams.start();
    }
}
