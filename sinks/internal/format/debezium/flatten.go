package debezium

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// Addition is an envelope field that is added to a flattened row.
type Addition struct {
	schema connect.Schema // Field is its new name
	// member indexes the envelope, and inner that member if it is a struct.
	member, inner int
}

// ParseAdditions reads entries such as "op", "table" and "source.ts_ms:committed". An
// entry may itself be a comma-separated list, as in Debezium.
func ParseAdditions(entries []string, prefix string) ([]Addition, error) {
	var additions []Addition
	for entry := range strings.SplitSeq(strings.Join(entries, ","), ",") {
		path, name, _ := strings.Cut(entry, ":")
		path, name = strings.TrimSpace(path), strings.TrimSpace(name)
		if path == "" && name == "" {
			continue
		}
		added, found := find(strings.ToLower(path))
		if !found {
			return nil, fmt.Errorf("the envelope has no field %.60q: "+
				"use op, ts_ms, ts_us, ts_ns or a field of source, such as table or source.ts_ms", path)
		}
		added.schema.Field = prefix + cmp.Or(name, strings.ReplaceAll(strings.ToLower(path), ".", "_"))
		added.schema.Optional, added.schema.Default = true, nil
		additions = append(additions, added)
	}
	return additions, nil
}

func find(path string) (Addition, bool) {
	index := func(fields []connect.Schema, name string) int {
		return slices.IndexFunc(fields, func(s connect.Schema) bool { return s.Field == name })
	}
	if i := index(envelopeFields[:], path); i >= envelopeOp {
		return Addition{schema: envelopeFields[i], member: i}, true
	}
	if i := index(sourceFields[:], strings.TrimPrefix(path, "source.")); i >= 0 {
		return Addition{schema: sourceFields[i], member: envelopeSource, inner: i}, true
	}
	transaction := envelopeFields[envelopeTransaction].Fields
	if i := index(transaction, strings.TrimPrefix(path, "transaction.")); i >= 0 {
		return Addition{schema: transaction[i], member: envelopeTransaction, inner: i}, true
	}
	return Addition{}, false
}

func (a *Addition) of(envelope *[envelopeMembers]connect.Value) *connect.Value {
	if envelope[a.member].Members == nil { // no struct, or the transaction of a row that has none
		return &envelope[a.member]
	}
	value := &envelope[a.member].Members[a.inner]
	if a.member == envelopeSource && a.inner == sourceSnapshot && string(value.Data) == string(streamed.Data) {
		return &connect.Null // Debezium's "false" is only the default of its schema.
	}
	return value
}

func (f *Flatten) rewrites() bool {
	return f.Deletes == deletesRewrite || f.Deletes == deletesRewriteWithTombstone
}

func (f *Flatten) schema(row connect.Schema) connect.Schema {
	row.Optional, row.Fields = false, slices.Clone(row.Fields)
	if f.rewrites() {
		row.Fields = append(row.Fields, optional("__deleted", connect.String))
	}
	for _, added := range f.Fields {
		row.Fields = append(row.Fields, added.schema)
	}
	return row
}

var deleted, notDeleted = connect.Text("true"), connect.Text("false")

// row returns the flattened form of an envelope.
func (f *Flatten) row(w *workspace, envelope *[envelopeMembers]connect.Value) connect.Value {
	image, mark := &envelope[envelopeAfter], &notDeleted
	if image.State == change.Null {
		image, mark = &envelope[envelopeBefore], &deleted
	}
	if !f.rewrites() && len(f.Fields) == 0 {
		return *image
	}
	members := append(w.take(len(image.Members) + 1 + len(f.Fields))[:0], image.Members...)
	if f.rewrites() {
		members = append(members, *mark)
	}
	for i := range f.Fields {
		members = append(members, *f.Fields[i].of(envelope))
	}
	return connect.Of(members...)
}
