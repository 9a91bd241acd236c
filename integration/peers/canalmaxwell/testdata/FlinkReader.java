import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.canal.CanalJsonDeserializationSchema;
import org.apache.flink.formats.json.maxwell.MaxwellJsonDeserializationSchema;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.table.types.utils.TypeConversions;

/** Reads lines of FORMAT, a tab and a message, and prints the changes that Flink makes of them. */
public class FlinkReader {
  public static void main(String[] args) throws Exception {
    var row = (RowType) LogicalTypeParser.parse(args[0], FlinkReader.class.getClassLoader());
    var type = TypeConversions.fromLogicalToDataType(row);
    Map<String, DeserializationSchema<RowData>> formats = Map.of(
        "canal-json", CanalJsonDeserializationSchema.builder(type, List.of(), InternalTypeInfo.of(row)).build(),
        "maxwell", new MaxwellJsonDeserializationSchema(type, List.of(), InternalTypeInfo.of(row), false, TimestampFormat.SQL));
    for (var format : formats.values()) format.open(null);
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      var parts = line.split("\t", 2);
      List<RowData> changes = new ArrayList<>();
      formats.get(parts[0]).deserialize(parts[1].getBytes(StandardCharsets.UTF_8), new ListCollector<>(changes));
      changes.forEach(System.out::println);
    }
  }
}
