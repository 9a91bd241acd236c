import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.LogicalTypes;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;

/**
 * Reads lines of BASE64, a space and a SCHEMA with Apache Avro, and prints two lines for each: the
 * schema and the datum in the shape of Kafka Connect's JSON, and the schema as Avro writes it.
 */
public class ReadAvro {
  public static void main(String[] args) throws Exception {
    var json = new ObjectMapper();
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      var parts = line.split(" ", 2);
      var schema = new Schema.Parser().setValidateDefaults(true).parse(parts[1]);
      var decoder = DecoderFactory.get().binaryDecoder(Base64.getDecoder().decode(parts[0]), null);
      var datum = new GenericDatumReader<Object>(schema).read(null, decoder);
      if (!decoder.isEnd()) {
        throw new IllegalStateException("bytes are left after " + datum);
      }
      var message = new LinkedHashMap<String, Object>();
      message.put("schema", describe(schema, null));
      message.put("payload", plain(datum));
      System.out.println(new String(json.writeValueAsBytes(message), StandardCharsets.UTF_8));
      System.out.println(schema);
    }
  }

  static Map<String, Object> describe(Schema whole, Schema.Field field) {
    var schema = whole.isUnion() ? whole.getTypes().stream().filter(s -> !s.isNullable()).findFirst().get() : whole;
    LogicalTypes.fromSchema(schema); // throws if it is invalid
    var out = new LinkedHashMap<String, Object>();
    var words = Map.of("int", "int32", "long", "int64", "record", "struct");
    var type = schema.getType().getName();
    out.put("type", schema.getProp("connect.type") != null ? schema.getProp("connect.type") : words.getOrDefault(type, type));
    switch (schema.getType()) {
      case RECORD -> out.put("fields", schema.getFields().stream().map(f -> describe(f.schema(), f)).toList());
      case ARRAY -> out.put("items", describe(schema.getElementType(), null));
      case MAP -> {
        out.put("keys", describe(Schema.create(Schema.Type.STRING), null));
        out.put("values", describe(schema.getValueType(), null));
      }
      default -> {}
    }
    out.put("optional", whole.isNullable());
    for (var name : List.of("name", "version", "doc", "parameters")) {
      out.compute(name, (k, v) -> schema.getObjectProp("connect." + name));
    }
    if (field != null) {
      out.compute("default", (k, v) -> field.hasDefaultValue() ? plain(GenericData.get().getDefaultValue(field)) : null);
      out.put("field", field.name());
    }
    return out;
  }

  static Object plain(Object datum) {
    if (datum instanceof GenericRecord record) {
      var members = new LinkedHashMap<String, Object>();
      record.getSchema().getFields().forEach(f -> members.put(f.name(), plain(record.get(f.pos()))));
      return members;
    }
    if (datum instanceof List<?> items) {
      return items.stream().map(ReadAvro::plain).toList();
    }
    if (datum instanceof ByteBuffer buffer) {
      var bytes = new byte[buffer.remaining()];
      buffer.duplicate().get(bytes);
      return bytes;
    }
    return datum instanceof CharSequence ? datum.toString() : datum;
  }
}
