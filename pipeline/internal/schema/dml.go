package schema

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

var dmlStatements = []string{"INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "DO", "CALL", "WITH", "("}

// harmlessCalls are keywords and built-in functions: before a bracket, none is a stored function.
var harmlessCalls = []string{
	"VALUES", "VALUE", "ROW", "IN", "AND", "OR", "NOT", "ON", "WHERE", "FROM", "JOIN", "USING", "EXISTS", "SELECT", "AS", "WHEN",
	"THEN", "ELSE", "UNION", "ALL", "PARTITION", "NOW", "CURRENT_TIMESTAMP", "UTC_TIMESTAMP", "UNIX_TIMESTAMP", "FROM_UNIXTIME",
	"SYSDATE", "CURDATE", "DATE", "DATE_ADD", "DATE_SUB", "CONCAT", "CONCAT_WS", "IF", "IFNULL", "COALESCE", "CAST", "CONVERT",
	"NAME_CONST", "COUNT", "SUM", "MIN", "MAX", "AVG", "ROUND", "FLOOR", "LOWER", "UPPER", "LENGTH", "REPEAT", "REPLACE", "HEX",
	"UNHEX", "CRC32", "BIT_XOR", "LPAD", "CONV", "ISNULL", "RAND", "UUID", "LAST_INSERT_ID",
}

// writtenTables reads DML, and returns its target if it has just one.
func writtenTables(c *lex.Cursor, database string) (tables []change.TableName, certain bool) {
	verb := c.Next()
	for c.Take("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE") {
	}
	switch {
	case verb.Is("INSERT"), verb.Is("REPLACE"):
		c.Take("INTO")
	case verb.Is("LOAD"):
		for !c.Done() && !c.Take("INTO TABLE") {
			c.Next()
		}
	case verb.Is("UPDATE"), verb.Is("DELETE") && c.Take("FROM", "HISTORY FROM"):
	default:
		return nil, false
	}
	name := ddl.TableName(c, database)
	if c.Err() != nil {
		return nil, false
	}
	single := true
	if verb.Is("LOAD") { // only its SET clause has expressions
		for !c.Done() && !c.Take("SET") {
			c.Take("CHARACTER")
			c.Skip()
		}
	}
	if verb.Is("UPDATE") || verb.Is("DELETE") {
		for !c.Done() && !c.At("SET", "WHERE", "ORDER", "LIMIT", "RETURNING") {
			single = single && !c.At(",", "JOIN", "STRAIGHT_JOIN", "USING")
			c.Skip()
		}
	}
	return []change.TableName{name}, single && !callsFunction(c)
}

// callsFunction reports whether the rest of a statement may call a stored function.
func callsFunction(c *lex.Cursor) bool {
	for qualified := false; !c.Done(); {
		token := c.Next()
		if token.IsName() && c.At("(") && (qualified || !slices.ContainsFunc(harmlessCalls, token.Is)) {
			return true
		}
		qualified = token.Is(".")
	}
	return c.Err() != nil
}

func skipToSelect(c *lex.Cursor) *lex.Cursor {
	for !c.Done() && !c.At("SELECT", "VALUES") {
		c.Next()
	}
	return c
}
