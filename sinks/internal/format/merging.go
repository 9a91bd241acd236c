package format

import "github.com/millrace-cdc/millrace/pipeline/change"

// The members of a key that say where its row is from.
const (
	ShardMember    = "__shard"
	DatabaseMember = "__database"
	TableMember    = "__table"
)

// Constant is a member that all keys of one table share.
type Constant struct{ Name, Value string }

// Merging is what a table's messages need in order to share a topic with other tables and shards.
type Merging struct {
	// ShardsApart is true if no other shard has the table's keys on its topic, so that they
	// need not name the shard.
	ShardsApart bool

	// The rest is for the formats that have schemas.

	// KeyName and ValueName, if set, replace the table's own prefix of the schema names.
	KeyName, ValueName string
	// KeyFields follow the key's columns.
	KeyFields []Constant
}

// MergingOf is Options.Merging, with its default.
func (o *Options) MergingOf(table change.TableName) Merging {
	if o.Merging == nil {
		return Merging{}
	}
	return o.Merging(table)
}

// KeyShard returns the shard that a table's keys name, or "".
func (o *Options) KeyShard(table change.TableName) string {
	if o.Shard == "" || o.MergingOf(table).ShardsApart {
		return ""
	}
	return o.Shard
}

// KeyNames returns the members that precede the columns of a table's keys.
func (o *Options) KeyNames(table change.TableName) (names []Constant) {
	if shard := o.KeyShard(table); shard != "" {
		names = append(names, Constant{ShardMember, shard})
	}
	if o.KeyDatabase {
		names = append(names, Constant{DatabaseMember, table.Database})
	}
	if o.KeyTable {
		names = append(names, Constant{TableMember, table.Name})
	}
	return names
}
