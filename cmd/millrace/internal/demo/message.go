package demo

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
)

// message is a record in the json format.
type message struct {
	record *kgo.Record

	Op     string `json:"op"`
	Before image  `json:"before"`
	After  image  `json:"after"`
	SQL    string `json:"sql"`
	Source struct {
		Seq uint64 `json:"seq"`
	} `json:"source"`
}

func parseMessage(record *kgo.Record) (*message, error) {
	m := &message{record: record}
	if err := json.Unmarshal(record.Value, m); err != nil {
		return nil, fmt.Errorf("the message at %s: %w", m.place(), err)
	}
	return m, nil
}

func (m *message) place() string {
	return fmt.Sprintf("%s[%d]@%d", m.record.Topic, m.record.Partition, m.record.Offset)
}

// print writes one line, with the message's place in a column of the given width.
func (m *message) print(w io.Writer, width int) {
	verb, detail := "insert", m.After.String()
	switch m.Op {
	case "u":
		verb, detail = "update", string(m.record.Key)+" "+m.After.changesSince(m.Before)
	case "d":
		verb, detail = "delete", m.Before.String()
	case "ddl":
		verb, detail = "schema", strings.Join(strings.Fields(m.SQL), " ")
	}
	fmt.Fprintf(w, "  %-*s  %s  %s\n", width, m.place(), verb, report.Printable(shorten(strings.TrimSpace(detail))))
}

func shorten(text string) string {
	const longest = 84
	if short := fmt.Sprintf("%.*s", longest, text); short != text {
		return short + "…"
	}
	return text
}

// printStory prints a line for each message, and then the first update in full.
func printStory(w io.Writer, messages []*message) {
	width := 0
	for _, m := range messages {
		width = max(width, len(m.place()))
	}
	for _, m := range messages {
		m.print(w, width)
	}
	if i := slices.IndexFunc(messages, func(m *message) bool { return m.Op == "u" }); i >= 0 {
		record := messages[i].record
		value := strings.NewReplacer(`,"before":`, ",\n          \"before\":", `,"after":`, ",\n          \"after\":", `,"source":`, ",\n          \"source\":")
		fmt.Fprintf(w, "\nThe first update in full:\n\n  key    %s\n  value  %s\n", record.Key, value.Replace(string(record.Value)))
	}
}

// image is a row's columns in the table's order.
type image []column

type column struct{ name, value string }

// UnmarshalJSON implements json.Unmarshaler.
func (row *image) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if opening, err := decoder.Token(); err != nil || opening == nil {
		return err
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		*row = append(*row, column{fmt.Sprint(name), string(value)})
	}
	return nil
}

func (row image) String() string {
	var columns []string
	for _, c := range row {
		columns = append(columns, c.name+"="+c.value)
	}
	return strings.Join(columns, " ")
}

func (row image) changesSince(before image) string {
	var changes []string
	for _, c := range row {
		switch i := slices.IndexFunc(before, func(old column) bool { return old.name == c.name }); {
		case i < 0: // a minimal row image
			changes = append(changes, c.name+"="+c.value)
		case before[i].value != c.value:
			changes = append(changes, c.name+": "+before[i].value+" → "+c.value)
		}
	}
	return strings.Join(changes, ", ")
}
