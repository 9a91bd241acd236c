import com.alibaba.otter.canal.common.alarm.LogAlarmHandler;
import com.alibaba.otter.canal.connector.kafka.producer.CanalKafkaProducer;
import com.alibaba.otter.canal.filter.aviater.AviaterRegexFilter;
import com.alibaba.otter.canal.instance.core.*;
import com.alibaba.otter.canal.meta.MemoryMetaManager;
import com.alibaba.otter.canal.parse.ha.HeartBeatHAController;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.position.EntryPosition;
import com.alibaba.otter.canal.server.CanalMQStarter;
import com.alibaba.otter.canal.server.embedded.CanalServerWithEmbedded;
import com.alibaba.otter.canal.sink.entry.EntryEventSink;
import com.alibaba.otter.canal.store.memory.MemoryEventStoreWithBuffer;
import com.alibaba.otter.canal.store.model.BatchMode;
import java.net.InetSocketAddress;
import java.util.Properties;

/**
 * Canal's parser, store and Kafka producer, wired as its distribution wires them
 * in memory-instance.xml, with no table history and no listening port.
 *
 * Each argument is one of Canal's properties, as NAME=VALUE.
 */
public class CanalToKafka extends AbstractCanalInstance {
  CanalToKafka(Properties p) {
    destination = "peer";
    metaManager = new MemoryMetaManager();
    alarmHandler = new LogAlarmHandler();

    var store = new MemoryEventStoreWithBuffer(BatchMode.MEMSIZE);
    var sink = new EntryEventSink();
    sink.setEventStore(store);
    eventStore = store;
    eventSink = sink;

    var address = p.getProperty("canal.instance.master.address").split(":");
    var parser = new MysqlEventParser();
    parser.setDestination(destination);
    parser.setSlaveId((1L << 29) + ProcessHandle.current().pid());
    parser.setMasterInfo(new AuthenticationInfo(new InetSocketAddress(address[0], Integer.parseInt(address[1])), "root", ""));
    parser.setMasterPosition(new EntryPosition(p.getProperty("canal.instance.master.journal.name"),
        Long.valueOf(p.getProperty("canal.instance.master.position")), 1L));
    parser.setEventFilter(new AviaterRegexFilter(p.getProperty("canal.instance.filter.regex")));
    parser.setLogPositionManager(new MemoryLogPositionManager());
    parser.setHaController(new HeartBeatHAController());
    parser.setAlarmHandler(alarmHandler);
    parser.setEventSink(sink);
    eventParser = parser;

    mqConfig = new CanalMQConfig();
    mqConfig.setTopic(p.getProperty("canal.mq.topic"));
    mqConfig.setPartition(0);
    mqConfig.setPartitionsNum(Integer.valueOf(p.getProperty("canal.mq.partitionsNum", "1")));
    mqConfig.setPartitionHash(p.getProperty("canal.mq.partitionHash"));
  }

  public static void main(String[] args) {
    ((ch.qos.logback.classic.Logger) org.slf4j.LoggerFactory.getLogger("ROOT")).setLevel(ch.qos.logback.classic.Level.WARN);
    var properties = new Properties();
    for (var arg : args) properties.put(arg.split("=", 2)[0], arg.split("=", 2)[1]);
    var server = CanalServerWithEmbedded.instance();
    server.setCanalInstanceGenerator(destination -> new CanalToKafka(properties));
    server.start();
    server.start("peer");
    var producer = new CanalKafkaProducer();
    producer.init(properties);
    new CanalMQStarter(producer).start("peer");
  }
}
