package binlog

// RowsQuery returns the text in a ROWS_QUERY or ANNOTATE_ROWS event. ROWS_QUERY begins
// with a one-byte length, which a longer text overflows.
func RowsQuery(t EventType, body []byte) []byte {
	if t == RowsQueryEvent && len(body) > 0 {
		return body[1:]
	}
	return body
}

// statementEnd is the flag of a statement's last rows event.
const statementEnd = 1

// EndsStatement is Rows.StatementEnd for an event that need not be parsed.
func EndsStatement(body []byte) bool {
	return len(body) > tableIDSize && body[tableIDSize]&statementEnd != 0
}
