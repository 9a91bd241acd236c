import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.debezium.DebeziumJsonDeserializationSchema;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.table.types.utils.TypeConversions;

/**
 * Reads lines of ROW_TYPE, SCHEMA_INCLUDED and MESSAGE, with tabs between, and prints the changes
 * that Flink's debezium-json format makes of them. An empty message is a tombstone.
 */
public class ReadDebeziumJson {
  @SuppressWarnings("unchecked")
  public static void main(String[] args) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      var parts = line.split("\t", 3);
      var type = (RowType) LogicalTypeParser.parse(parts[0], ReadDebeziumJson.class.getClassLoader());
      var format = new DebeziumJsonDeserializationSchema(TypeConversions.fromLogicalToDataType(type), Collections.EMPTY_LIST,
          InternalTypeInfo.of(type), Boolean.parseBoolean(parts[1]), false, TimestampFormat.SQL);
      format.open(null);
      List<RowData> rows = new ArrayList<>();
      format.deserialize(parts[2].isEmpty() ? null : parts[2].getBytes(StandardCharsets.UTF_8), new ListCollector<>(rows));
      rows.forEach(System.out::println);
    }
  }
}
