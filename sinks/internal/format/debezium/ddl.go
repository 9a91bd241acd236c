package debezium

import (
	"errors"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

const opTruncate change.Op = 't'

// schemaChanges writes the messages of the schema-change topic. It is zero until the first message.
type schemaChanges struct {
	writers
	keyFields []connect.Value
}

func (enc *encoder) encodeDDL(e *change.Event, out *change.Buffer) error {
	statement := e.Statement
	if statement.Kind == change.TruncateTable {
		return enc.encodeTruncate(e, out)
	}
	var names []string
	for _, changed := range statement.Changes {
		names = append(names, changed.Name.Name)
	}
	tables := connect.Text(strings.Join(names, ","))
	switch {
	case statement.Target.Name == "":
		return enc.addSchemaChange(out, e, statement.Target.Database, connect.Null, statement.SQL)
	case len(names) == 0 || isIndexStatement(statement):
		return enc.addSchemaChange(out, e, statement.Target.Database, connect.Text(""), statement.SQL)
	}
	// Each table gets a message, with a statement that is about that table alone.
	for _, changed := range statement.Changes {
		sql := statement.SQL
		if statement.Kind == change.DropTable {
			// The server logs this statement in its own words, with every name in quotes.
			verb := "DROP TABLE "
			if strings.HasPrefix(sql, verb+"IF EXISTS ") {
				verb += "IF EXISTS "
			}
			sql = verb + quote(changed.Name, "`")
		} else if statement.Kind == change.RenameTable && len(names) > 1 && changed.Old != nil && changed.New != nil {
			sql = "RENAME TABLE " + quote(changed.Old.TableName, "`") + " TO " + quote(changed.New.TableName, "`")
		}
		if err := enc.addSchemaChange(out, e, changed.Name.Database, tables, sql, tableChange(statement.Kind, changed)); err != nil {
			return err
		}
	}
	return nil
}

// isIndexStatement distinguishes CREATE INDEX and DROP INDEX from an ALTER TABLE that
// starts by adding or dropping an index.
func isIndexStatement(s *change.Statement) bool {
	begins := func(word string) bool { return len(s.SQL) > len(word) && strings.EqualFold(s.SQL[:len(word)], word) }
	return s.Kind == change.CreateIndex && begins("CREATE") || s.Kind == change.DropIndex && begins("DROP")
}

func (enc *encoder) addSchemaChange(out *change.Buffer, e *change.Event, database string, tables connect.Value, sql string, changes ...connect.Value) error {
	if enc.ddl.value == nil {
		keySchema, valueSchema := enc.schemaChangeSchemas()
		merging := enc.MergingOf(change.TableName{})
		if merging.KeyName != "" {
			keySchema.Name = merging.KeyName + ".Key"
		}
		enc.ddl.keyFields = addConstants(&keySchema, merging.KeyFields)
		if err := enc.prepare(&enc.ddl.writers, &keySchema, &valueSchema); err != nil {
			return err
		}
	}
	name := connect.Text(database)
	key, err := enc.write(out, enc.ddl.key, connect.Of(append([]connect.Value{name}, enc.ddl.keyFields...)...))
	if err != nil {
		return err
	}
	value, err := enc.write(out, enc.ddl.value, connect.Of(enc.source.of(e, &name, &tables), connect.Number(time.Now().UnixMilli()),
		name, connect.Null, connect.Text(strings.ToValidUTF8(sql, "\uFFFD")), connect.Of(changes...)))
	if err != nil {
		return err
	}
	out.Add(e, key, value).Headers = enc.headers.context
	return nil
}

// encodeTruncate adds a record that belongs with the table's rows and not with
// DDL, so it names its topic itself.
func (enc *encoder) encodeTruncate(e *change.Event, out *change.Buffer) error {
	if !enc.Truncates || enc.Flatten != nil {
		return nil
	}
	for _, changed := range e.Statement.Changes {
		definition := changed.New
		if definition == nil {
			definition = changed.Old
		}
		if definition == nil {
			return errors.New("TRUNCATE of " + changed.Name.String() + " needs the table's definition, which is unknown: " +
				"set debezium.truncates to false to skip it")
		}
		t := enc.tables.Get(definition)
		if t.err != nil {
			return t.err
		}
		enc.fillEnvelope(e, t)
		enc.envelope[envelopeBefore], enc.envelope[envelopeAfter], enc.envelope[envelopeOp] = connect.Null, connect.Null, connect.Text(string(opTruncate))
		value, err := enc.write(out, t.writeValue, connect.Of(enc.envelope[:]...))
		if err != nil {
			return err
		}
		record := out.Add(e, nil, value)
		record.Headers, record.Route.Topic = enc.headers.context, format.AmongRows
		if enc.Topic != nil {
			record.Route.Topic = enc.Topic(changed.Name)
		}
	}
	return nil
}

func quote(name change.TableName, mark string) string {
	quoted := func(part string) string { return mark + strings.ReplaceAll(part, mark, mark+mark) + mark }
	return quoted(name.Database) + "." + quoted(name.Name)
}
