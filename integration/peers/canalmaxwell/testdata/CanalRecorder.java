import com.alibaba.fastjson2.*;
import com.alibaba.otter.canal.common.AbstractCanalLifeCycle;
import com.alibaba.otter.canal.common.alarm.LogAlarmHandler;
import com.alibaba.otter.canal.connector.core.producer.MQMessageUtils;
import com.alibaba.otter.canal.connector.core.util.CanalMessageSerializerUtil;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.*;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.CanalEntry.*;
import com.alibaba.otter.canal.protocol.*;
import com.alibaba.otter.canal.protocol.position.EntryPosition;
import com.alibaba.otter.canal.sink.CanalEventSink;
import java.io.PrintStream;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.concurrent.*;

/**
 * Runs Canal's parser over scripts in a binlog and writes what its Kafka producer
 * would send for each entry, a JSON object a line. Each script gets a parser of
 * its own, so one that stops Canal does not hide the next.
 *
 * Arguments: OUTPUT HOST PORT PARTITIONS, then NAME FILE OFFSET for each script.
 */
public class CanalRecorder extends AbstractCanalLifeCycle implements CanalEventSink<List<Entry>> {
  static final ThreadPoolExecutor BUILDER = (ThreadPoolExecutor) Executors.newFixedThreadPool(1);
  static final Map<String, String> RULES =
      Map.of("table", ".*\\..*", "primary_key", ".*\\..*:$pk$", "column", ".*\\..*:v^id");
  static PrintStream out;
  static int partitionCount;

  final String script;
  final CountDownLatch ended = new CountDownLatch(1);

  CanalRecorder(String script) { this.script = script; }

  public void interrupt() {}

  public boolean sink(List<Entry> entries, InetSocketAddress from, String destination) {
    for (var entry : entries) {
      if (entry.getHeader().getSchemaName().startsWith("end_")) ended.countDown();
      if (ended.getCount() > 0 && entry.getEntryType().getNumber() <= EntryType.TRANSACTIONEND_VALUE) record(entry);
    }
    return true;
  }

  void record(Entry entry) {
    var line = new LinkedHashMap<String, Object>();
    line.put("script", script);
    var raw = new Message(1, true, List.of(entry.toByteString()));
    line.put("packet", Base64.getEncoder().encodeToString(CanalMessageSerializerUtil.serializer(raw, false)));
    for (var flat : MQMessageUtils.messageConverter(MQMessageUtils.buildMessageData(raw, BUILDER), 1)) {
      line.put("flat", JSON.toJSONString(flat, JSONWriter.Feature.WriteNulls));
      var rows = new ArrayList<Map<String, Integer>>();
      for (var row : flat.getData() == null ? List.<Map<String, String>>of() : flat.getData()) {
        rows.add(partitions(flat, row));
      }
      line.put("rows", rows);
    }
    out.println(JSON.toJSONString(line));
  }

  static Map<String, Integer> partitions(FlatMessage message, Map<String, String> row) {
    message.setData(List.of(row));
    message.setOld(null);
    var found = new TreeMap<String, Integer>();
    RULES.forEach((name, rule) -> {
      for (boolean seeded : new boolean[] {true, false}) {
        var pieces = MQMessageUtils.messagePartition(message, partitionCount, rule, seeded);
        for (int i = 0; i < pieces.length; i++) {
          if (pieces[i] != null) found.put(name + (seeded ? "/database" : "/bare"), i);
        }
      }
    });
    return found;
  }

  MysqlEventParser parser(InetSocketAddress server, int id, EntryPosition start) {
    var parser = new MysqlEventParser();
    parser.setDestination(script);
    parser.setSlaveId(id);
    parser.setParallel(false);
    parser.setMasterInfo(new AuthenticationInfo(server, "root", ""));
    parser.setMasterPosition(start);
    var positions = new MemoryLogPositionManager();
    positions.start();
    parser.setLogPositionManager(positions);
    parser.setEventSink(this);
    parser.setAlarmHandler(new LogAlarmHandler() {
      public void sendAlarm(String destination, String text) {
        if (ended.getCount() > 0) {
          out.println(JSON.toJSONString(new TreeMap<>(Map.of("script", script, "failure", text.lines().findFirst().get()))));
        }
        ended.countDown();
      }
    });
    // Canal's table history, less the H2 database that makes it last.
    parser.setTableMetaTSDBFactory(new DefaultTableMetaTSDBFactory() {
      public TableMetaTSDB build(String destination, String xml) {
        return new MemoryTableMeta() {
          public boolean rollback(EntryPosition to) { return true; }
        };
      }
    });
    parser.setTsdbJdbcUrl("");
    parser.setTsdbJdbcUserName("");
    parser.setTsdbJdbcPassword("");
    parser.setEnableTsdb(true);
    return parser;
  }

  public static void main(String[] args) throws Exception {
    out = new PrintStream(args[0], "UTF-8");
    partitionCount = Integer.parseInt(args[3]);
    var server = new InetSocketAddress(args[1], Integer.parseInt(args[2]));
    for (int i = 4; i < args.length; i += 3) {
      var recorder = new CanalRecorder(args[i]);
      var parser = recorder.parser(server, 8000 + i, new EntryPosition(args[i + 1], Long.valueOf(args[i + 2]), 1L));
      parser.start();
      if (!recorder.ended.await(1, TimeUnit.MINUTES)) Runtime.getRuntime().halt(1);
      new Thread(parser::stop).start();
    }
    out.close();
    Runtime.getRuntime().halt(0);
  }
}
