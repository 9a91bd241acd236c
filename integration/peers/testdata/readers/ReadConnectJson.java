import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Date;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.connect.data.ConnectSchema;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Reads lines of SCHEMAS_ENABLE, REPLACE_NULL_WITH_DEFAULT and a message in base64. For each it
 * prints what JsonConverter hands to a sink, as JSON, or "refused:" and the reason.
 */
public class ReadConnectJson {
  public static void main(String[] args) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in));
    var json = new ObjectMapper();
    var converters = new LinkedHashMap<String, JsonConverter>();
    for (String line; (line = in.readLine()) != null; ) {
      var parts = line.split(" ", 3);
      var converter = converters.computeIfAbsent(parts[0] + parts[1], settings -> {
        var made = new JsonConverter();
        made.configure(Map.of("schemas.enable", parts[0], "replace.null.with.default", parts[1]), false);
        return made;
      });
      try {
        var data = converter.toConnectData("topic", Base64.getDecoder().decode(parts[2]));
        if (data.schema() != null) {
          ConnectSchema.validateValue(data.schema(), data.value());
        }
        System.out.write(json.writeValueAsBytes(plain(data.value())));
      } catch (RuntimeException e) {
        System.out.print(("refused: " + e + " " + e.getCause()).replace('\n', ' '));
      }
      System.out.println();
    }
  }

  /** Spells Connect's values as a payload does. */
  static Object plain(Object value) {
    if (value instanceof Struct struct) {
      var members = new LinkedHashMap<String, Object>();
      for (Field field : struct.schema().fields()) {
        var member = struct.getWithoutDefault(field.name());
        var isDate = org.apache.kafka.connect.data.Date.LOGICAL_NAME.equals(field.schema().name());
        members.put(field.name(), isDate && member != null ? (Object) (((Date) member).getTime() / 86_400_000) : plain(member));
      }
      return members;
    } else if (value instanceof List<?> list) {
      var items = new ArrayList<Object>();
      list.forEach(item -> items.add(plain(item)));
      return items;
    } else if (value instanceof Float narrow) {
      return narrow.doubleValue();
    } else if (value instanceof BigDecimal decimal) {
      return decimal.unscaledValue().toByteArray();
    }
    return value instanceof Date date ? (Object) date.getTime() : value;
  }
}
