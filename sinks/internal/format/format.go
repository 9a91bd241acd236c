// Package format holds what the message formats share: JSON text, values, keys
// and a cache of what they derive from a table. Each format is a package below.
package format

// Options are those that every format honours.
type Options struct {
	Tombstones            bool
	KeyDatabase, KeyTable bool
	NullZeroDates         bool
}
