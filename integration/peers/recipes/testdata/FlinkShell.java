import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.util.*;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs Flink SQL in this process, as a shell in the sense of shell_test.go.
 *
 * A SELECT starts a job the first time, and is answered with that job's result so far.
 * Any other statement cancels the jobs.
 */
public class FlinkShell {
    // SET belongs to Flink's SQL client, and TableEnvironment does not take it.
    static final Pattern SET = Pattern.compile("SET '(.*)' = '(.*)'");
    static final DateTimeFormatter DATETIME = DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss.SSSSSS");

    public static void main(String[] args) throws Exception {
        Configuration config = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
                "taskmanager.host", "taskmanager.bind-host")) {
            config.setString(key, "127.0.0.1");
        }
        config.setString("parallelism.default", "2");
        TableEnvironment flink = TableEnvironment.create(config);

        Map<String, Job> jobs = new HashMap<>();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String statement = new String(HexFormat.of().parseHex(line), StandardCharsets.UTF_8);
            Matcher set = SET.matcher(statement);
            if (statement.startsWith("SELECT")) {
                System.out.print(jobs.computeIfAbsent(statement, query -> new Job(flink.executeSql(query))).csv());
            } else if (set.matches()) {
                flink.getConfig().set(set.group(1), set.group(2));
            } else {
                jobs.values().forEach(Job::cancel);
                jobs.clear();
                flink.executeSql(statement);
            }
            System.out.print('\0');
            System.out.flush();
        }
        System.exit(0);
    }

    /** A Job applies a query's changelog to a bag of rows. It knows no key, so a row that comes twice is there twice. */
    static class Job {
        final TableResult result;
        final List<String> rows = new ArrayList<>();
        volatile boolean cancelled;

        Job(TableResult result) {
            this.result = result;
            new Thread(() -> {
                try {
                    result.collect().forEachRemaining(this::apply);
                } catch (RuntimeException e) {
                    if (!cancelled) {
                        e.printStackTrace();
                        Runtime.getRuntime().halt(1);
                    }
                }
            }).start();
        }

        synchronized void apply(Row change) {
            StringJoiner row = new StringJoiner(",", "", "\n");
            for (int i = 0; i < change.getArity(); i++) {
                Object value = change.getField(i) instanceof LocalDateTime time ? DATETIME.format(time) : change.getField(i);
                row.add(value == null ? "\\N" : '"' + value.toString().replace("\"", "\"\"") + '"');
            }
            if (change.getKind() == RowKind.INSERT || change.getKind() == RowKind.UPDATE_AFTER) {
                rows.add(row.toString());
            } else if (!rows.remove(row.toString())) {
                throw new IllegalStateException("Flink retracts a row that it does not have: " + change);
            }
        }

        synchronized String csv() {
            return String.join(",", result.getResolvedSchema().getColumnNames()) + "\n" + String.join("", rows);
        }

        void cancel() {
            cancelled = true;
            result.getJobClient().orElseThrow().cancel().join();
        }
    }
}
