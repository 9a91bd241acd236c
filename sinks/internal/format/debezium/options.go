// Package debezium makes the records of Debezium's MySQL connector, release 3.7.
// A connect.Converter turns their keys and values into JSON or Avro.
package debezium

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// Release is the Debezium version that these messages imitate, and their source.version.
const Release = "3.7.1.Final"

// Options choose among Debezium's behaviours. Modes are Debezium's own words in
// lower case.
type Options struct {
	format.Options
	Prefix    string // topic.prefix
	Connector string
	// Topic returns the topic of a table's rows. It is nil if the sink has no topics.
	Topic func(change.TableName) string

	// FieldName, if set, names a column's field.
	FieldName func(column string) string

	Truncates, ContextHeaders bool

	DecimalMode, BigintUnsignedMode, TimeMode, BinaryMode string
	Tinyint1AsBoolean                                     bool

	// Flatten is nil for messages with an envelope.
	Flatten *Flatten
}

// Flatten holds the options of ExtractNewRecordState.
type Flatten struct {
	Deletes         string
	Fields, Headers []Addition
}

// The modes that the code must distinguish from the rest.
const (
	decimalString   = "string"
	decimalDouble   = "double"
	bigintPrecise   = "precise"
	timeConnect     = "connect"
	binaryBase64    = "base64"
	binaryBase64URL = "base64-url-safe"
	binaryHex       = "hex"

	deletesTombstone            = "tombstone"
	deletesDrop                 = "drop"
	deletesRewrite              = "rewrite"
	deletesRewriteWithTombstone = "rewrite-with-tombstone"
)
