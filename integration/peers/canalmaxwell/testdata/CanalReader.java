import com.alibaba.otter.canal.connector.core.util.CanalMessageSerializerUtil;
import com.alibaba.otter.canal.protocol.CanalEntry.*;
import java.io.*;
import java.util.*;

/** Reads a packet a line, in base64, and prints the entries that Canal's classes find in them. */
public class CanalReader {
  static List<String> image(List<Column> columns) {
    return columns.stream().map(c -> (c.getIsKey() ? "#" : "") + (c.getUpdated() ? "*" : "") + (c.getIsNull() ? null : c.getValue())).toList();
  }

  public static void main(String[] args) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; ) {
      for (var entry : CanalMessageSerializerUtil.deserializer(Base64.getDecoder().decode(line)).getEntries()) {
        if (entry.getEntryType() != EntryType.ROWDATA) {
          System.out.println(entry.getEntryType());
          continue;
        }
        var change = RowChange.parseFrom(entry.getStoreValue());
        System.out.print(change.getEventType() + " " + entry.getHeader().getTableName());
        for (var row : change.getRowDatasList()) {
          System.out.print(" " + image(row.getBeforeColumnsList()) + " " + image(row.getAfterColumnsList()));
        }
        System.out.println();
      }
    }
  }
}
