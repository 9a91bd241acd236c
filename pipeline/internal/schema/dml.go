package schema

import (
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

var dmlStatements = []string{"INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "DO", "CALL", "WITH", "("}

// harmlessCalls are keywords and built-in functions. Followed by a parenthesis, none of them is a
// stored function call.
var harmlessCalls = strings.Fields(`
	ALL AND AS BETWEEN BINARY BY CASE CHAR DECIMAL DISTINCT DIV ELSE EXISTS FROM HAVING IN INDEX INTERVAL JOIN KEY LIKE MOD NOT ON OR
	PARTITION ROW SELECT THEN UNION USING VALUE VALUES WHEN WHERE XOR
	CURDATE CURRENT_DATE CURRENT_TIMESTAMP CURTIME DATE DATEDIFF DATE_ADD DATE_FORMAT DATE_SUB FROM_UNIXTIME NOW SYSDATE TIMESTAMPDIFF
	UNIX_TIMESTAMP UTC_TIMESTAMP
	CAST COALESCE CONVERT GREATEST IF IFNULL ISNULL LAST_INSERT_ID LEAST NAME_CONST NULLIF UUID
	ABS AVG BIT_XOR CEIL CONV COUNT FLOOR GROUP_CONCAT MAX MIN RAND ROUND SUM
	CHAR_LENGTH CONCAT CONCAT_WS CRC32 HEX LEFT LENGTH LOWER LPAD MD5 REPEAT REPLACE RIGHT SHA1 SHA2 SUBSTR SUBSTRING TRIM UNHEX UPPER`)

// AsTruncate recognises the DELETE that MySQL 5.7 logs, whatever its binlog_format,
// for a MEMORY table that a restart has emptied. Later servers log a TRUNCATE.
func (t *Tracker) AsTruncate(s Statement) (truncate Statement, ok bool) {
	if s.deletesAll == "" {
		return s, false
	}
	if table, _ := t.Table(s.Tables[0]); table == nil || !table.layout.inMemory() {
		return s, false
	}
	return Statement{Kind: DDL, SQL: s.deletesAll, ddl: &ddl.Statement{Verb: ddl.Truncate, Kind: change.TruncateTable, Names: s.Tables}}, true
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
