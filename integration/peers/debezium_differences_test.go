package peers_test

import "regexp"

// A knownDifference is one that docs/debezium.md lists. Its expressions must
// match the whole of a difference's database, path and texts; an empty one matches
// all. In a path, ROW stands for either image and COLUMN for the fields of its schema.
type knownDifference struct {
	reason                       string
	database, path, theirs, ours string
}

const none = `\(nothing\)`

var knownDifferences = []knownDifference{
	// Rows.
	{"BIGINT UNSIGNED wraps", "int_unsigned_limits", "record", `("[cud]")? \{"id":-\d+\}`, none},
	{"BIGINT UNSIGNED is exact", "int_unsigned_limits", "record", none, `("[cud]")? \{"id":(18446744073709551615|9223372036854775808)\}`},
	{"NULL becomes the default", "bit_widths", "ROW.b1", "true", "null"},
	{"a rolled-back XA transaction is sent", "xa_rollback", "record", "", none},
	{"XA rows are sent at the prepare", "xa_commit", `.*\.source\.(gtid|ts_[mun]s)`, "", ""},
	{"an impossible date becomes 1970", "zero_and_invalid_dates", "ROW.dt?", "0", "null"},
	{"the binary character set is taken for text", "binary_trailing_zeros|convert_to_charset", "ROW.[ct]|COLUMN.[ct].type", "", `"(bytes|[A-Za-z0-9+/]*=*)"`},
	{"Java's character sets are not the server's", "charset_gb18030|charset_utf16_utf32|latin1_is_cp1252", "ROW.[ctv]", "", ""},
	{"CHAR BYTE, ASCII and UNICODE are misread", "type_synonyms", "ROW.[mno]|COLUMN.m.type", "", `"(QQAA|é|ü€|Ωμ|bytes)"`},
	{"FLOAT4 is lost and REAL is narrowed", "type_synonyms", "ROW.d|COLUMN.[dr].type", "", `0.5|"float"|"double"`},
	{"labels keep the escapes of their DDL", "enum_odd_labels", "ROW.[eh]|COLUMN.[eh].parameters.allowed", "", ""},
	{"defaults keep the escapes of their DDL", "modes", "COLUMN.v.default", `"it''s é"`, `"it's é"`},
	{"a default of 0b0101 is misread", "bit_widths", "COLUMN.b7.default", "", `"BQ=="`},
	{"JSON's numbers, times and bytes are spelled otherwise", "json_opaque_values|json_scalars_and_empty", "ROW.(j|must)", "", ""},
	{"BOOLEAN is boolean where its DDL was streamed", "tinyint1_not_boolean", "ROW.a|COLUMN.a.type", `true|false|"boolean"`, `-?\d+|"int8"`},
	{"Java before 19 prints some floats with more digits", "float_double_edges", "ROW.p24", `9\.9999999E14`, `1\.0E15`},
	{"a nullable UNIQUE column is a key", "keyless_duplicates", "record", `.* \{"code":.*|` + none, none + `|"[cu]" ` + none},
	{"rows are lost after DDL that is misread", "ddl_in_client_charset|routines_views_grants", "record", none, `"[cu]" \{"id":\d\}`},

	// Schema changes.
	{"statements that touch no captured table are sent", ".* ddl", "record", `"(SET |CREATE DATABASE|DROP DATABASE IF|FLUSH|.*never_existed|.*job).*`, none},
	{"the table's character set is not kept", ".* ddl", `.*\.table\.defaultCharsetName`, "", "null"},
	{"row and thread are left over from the last rows", ".* ddl", `.*\.source\.(row|thread)`, "", "0|null"},
	{"defaults are as the DDL spelled them", "(modes|bit_widths) ddl", `.*\.(money|padded|v|b7|\w*ts3)\.defaultValueExpression`, "", ""},
	{
		"types are as the DDL spelled them",
		"(binary_trailing_zeros|convert_to_charset|emoji_and_length_prefixes|enum_odd_labels|float_double_edges|tinyint1_not_boolean|type_synonyms) ddl",
		`.*\.columns\.\w+\.(jdbcType|typeName|typeExpression|charsetName|length|scale|enumValues\.\d)`, "", "",
	},
	{"ON UPDATE counts as AUTO_INCREMENT", "timestamp_session_zones ddl", `.*\.touched\.(autoIncremented|generated)`, "true", "false"},
	{"the statement is rewritten otherwise", "(ddl_comments|enum_odd_labels|online_schema_change_ghost|partition_maintenance|rename_table_swap) ddl", `.*\.ddl`, "", ""},
	{"tables are listed that are gone or never were", "(drop_and_recreate|rename_table_swap) ddl", `.*\.source\.table`, "", ""},
	{"a table that is renamed twice has no entry", "rename_table_swap ddl", `.*\.tableChanges(\.0\..*)?`, none + `|\[\]`, ""},
	{"a nullable UNIQUE column is a primary key", "keyless_duplicates ddl", `.*\.primaryKeyColumnNames.*`, "", ""},
	{"DDL in a client's character set is garbled", "ddl_in_client_charset ddl", `value.*`, "", ""},
}

var (
	rowPath    = regexp.MustCompile(`^value\.(payload\.)?(before|after)\.`)
	columnPath = regexp.MustCompile(`^value\.schema\.fields\.((before|after)\.fields\.)?`)
)

// explain returns the known difference that d is, or nil.
func explain(knownDifferences []knownDifference, d difference) *knownDifference {
	path := columnPath.ReplaceAllString(rowPath.ReplaceAllString(d.path, "ROW."), "COLUMN.")
	matches := func(expression, text string) bool {
		return expression == "" || regexp.MustCompile(`(?s)^(`+expression+`)$`).MatchString(text)
	}
	for i, known := range knownDifferences {
		if matches(known.database, d.database) && matches(known.path, path) && matches(known.theirs, d.theirs) && matches(known.ours, d.ours) {
			return &knownDifferences[i]
		}
	}
	return nil
}
