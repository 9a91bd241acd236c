import com.fasterxml.jackson.databind.ObjectMapper;
import com.zendesk.maxwell.*;
import com.zendesk.maxwell.filtering.Filter;
import com.zendesk.maxwell.monitoring.NoOpMetrics;
import com.zendesk.maxwell.producer.*;
import com.zendesk.maxwell.producer.partitioners.MaxwellKafkaPartitioner;
import com.zendesk.maxwell.replication.*;
import com.zendesk.maxwell.row.RowMap;
import com.zendesk.maxwell.schema.*;
import com.zendesk.maxwell.schema.ddl.*;
import java.io.PrintStream;
import java.util.*;

/**
 * Runs Maxwell's replicator over scripts in a binlog and writes what its Kafka
 * producer would send, a JSON object a line. Each script gets a replicator of
 * its own, so one that stops Maxwell does not hide the next.
 *
 * Arguments: OUTPUT HOST PORT PARTITIONS, then NAME FILE OFFSET for each script.
 */
public class MaxwellRecorder {
  static final ObjectMapper JSON = new ObjectMapper();
  static final MaxwellOutputConfig USUAL = new MaxwellOutputConfig(), ALL = new MaxwellOutputConfig();
  static MaxwellContext context;
  static PrintStream out;
  static int partitionCount;

  static class Store extends AbstractSchemaStore implements SchemaStore {
    final Schema schema = new Schema(new ArrayList<>(), "utf8mb4", CaseSensitivity.CASE_SENSITIVE);

    Store() { super(null, null, CaseSensitivity.CASE_SENSITIVE, new Filter()); }
    public Schema getSchema() { return schema; }
    public Long getSchemaID() { return 1L; }

    public List<ResolvedSchemaChange> processSQL(String sql, String database, Position at) throws InvalidSchemaError {
      return resolveSQL(schema, sql, database);
    }
  }

  static class Recorder extends AbstractProducer {
    final String script;
    boolean ended;

    Recorder(String script) {
      super(MaxwellRecorder.context);
      this.script = script;
    }

    public void push(RowMap row) throws Exception {
      ended |= row.getDatabase().startsWith("end_");
      if (ended) return;
      var partitions = new TreeMap<String, Integer>();
      for (var hash : List.of("default", "murmur3")) {
        for (var by : List.of("database", "table", "primary_key", "column")) {
          var partitioner = new MaxwellKafkaPartitioner(hash, by, "v,id", "table");
          if (!(row instanceof DDLMap)) partitions.put(by + "/" + hash, partitioner.kafkaPartition(row, partitionCount));
        }
      }
      print(Map.of("script", script, "partitions", partitions,
          "values", Map.of("usual", row.toJSON(USUAL), "all", row.toJSON(ALL)),
          "keys", Map.of("usual", row.pkToJson(RowMap.KeyFormat.HASH), "all", row.pkToJson(RowMap.KeyFormat.ARRAY))));
    }
  }

  static void print(Map<String, Object> line) throws Exception { out.println(JSON.writeValueAsString(line)); }

  public static void main(String[] args) throws Exception {
    out = new PrintStream(args[0], "UTF-8");
    partitionCount = Integer.parseInt(args[3]);
    USUAL.outputDDL = USUAL.includesXOffset = true;
    ALL.outputDDL = ALL.includesBinlogPosition = ALL.includesServerId = ALL.includesThreadId = true;
    ALL.includesPrimaryKeys = ALL.includesPrimaryKeyColumns = true;
    ALL.includesNulls = ALL.includesCommitInfo = false;
    var config = new MaxwellConfig(new String[] {"--host", args[1], "--port", args[2], "--user", "root", "--password", ""});
    config.validate();
    context = new MaxwellContext(config);

    for (int i = 4; i < args.length; i += 3) {
      var recorder = new Recorder(args[i]);
      var start = new Position(BinlogPosition.at(Long.parseLong(args[i + 2]), args[i + 1]), 0);
      var replicator = new BinlogConnectorReplicator(new Store(), recorder, null, config.replicationMysql, 7000L + i, "maxwell",
          new NoOpMetrics(), start, false, "maxwell", new HeartbeatNotifier(), null, new Filter(), USUAL);
      try {
        replicator.startReplicator();
        while (!recorder.ended) {
          RowMap row = replicator.getRow();
          if (row != null) recorder.push(row);
        }
      } catch (Throwable e) {
        if (!recorder.ended) print(Map.of("script", args[i], "failure", e.toString()));
      }
    }
    out.close();
    Runtime.getRuntime().halt(0);
  }
}
