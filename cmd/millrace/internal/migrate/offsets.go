package migrate

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// offsetRecord is one entry of Connect's offsets: two JSON texts. A later one replaces an earlier.
type offsetRecord struct{ key, value string }

type debeziumPartition struct{ Server string }

type debeziumOffset struct {
	File              string
	Pos, Event, Row   count
	Snapshot          any
	SnapshotCompleted bool   `json:"snapshot_completed"`
	Incremental       string `json:"incremental_snapshot_collections"`
	TransactionID     string `json:"transaction_id"`
}

// debeziumStart finds a connector's offset in a response of Connect's REST API, in a standalone
// worker's file, or in a dump of the offsets topic.
func debeziumStart(data []byte, connector, prefix string) (string, error) {
	records, err := offsetRecords(data, connector)
	if err != nil {
		return "", err
	}
	var value string
	owners := map[string]bool{}
	for _, record := range records {
		var owner string
		var partition debeziumPartition
		key := []any{&owner, &partition}
		if json.Unmarshal([]byte(unwrap(record.key)), &key) == nil && partition.Server == prefix && (connector == "" || owner == connector) {
			value, owners[owner] = unwrap(record.value), true
		}
	}
	if len(owners) > 1 {
		return "", errors.New("several connectors have had this topic.prefix: put the connector's name in its configuration")
	}
	var offset debeziumOffset
	if value != "" {
		if err := unmarshal(value, &offset); err != nil {
			return "", fmt.Errorf("in the value of the connector's last offset record: %w", err)
		}
	}
	switch snapshot := strings.ToLower(fmt.Sprint(offset.Snapshot)); {
	case offset.File == "":
		return "", fmt.Errorf("it holds no offset for the connector %q with the topic prefix %q", connector, prefix)
	case offset.Snapshot != nil && snapshot != "false" && snapshot != "incremental" && !offset.SnapshotCompleted, offset.Incremental != "":
		return "", errors.New("the connector's snapshot is unfinished, so its topics lack rows: " +
			"let it finish, or import without --position and set source.start to snapshot")
	}
	start, err := cursor(offset.File, offset.Pos, offset.Event, offset.Row)
	if err == nil && offset.TransactionID != "" {
		start += " begun"
	}
	return start, err
}

// unwrap removes the envelope that old workers wrote.
func unwrap(text string) string {
	var envelope struct{ Payload json.RawMessage }
	if json.Unmarshal([]byte(text), &envelope) == nil && envelope.Payload != nil {
		return string(envelope.Payload)
	}
	return text
}

var errNoOffsets = errors.New("give the valid JSON of GET /connectors/NAME/offsets, a standalone worker's offsets file, " +
	"or the offsets topic with a key and its value on each line")

func offsetRecords(data []byte, connector string) (records []offsetRecord, err error) {
	if bytes.HasPrefix(data, []byte(javaMagic)) {
		return javaOffsetRecords(data)
	}
	text := decodeText(data)
	var answer struct {
		Offsets []struct{ Partition, Offset json.RawMessage }
	}
	if json.Unmarshal([]byte(text), &answer) == nil && answer.Offsets != nil {
		for _, entry := range answer.Offsets {
			key, err := json.Marshal([]any{connector, entry.Partition})
			if err != nil {
				return nil, err
			}
			records = append(records, offsetRecord{string(key), string(entry.Offset)})
		}
		return records, nil
	}
	for line := range strings.Lines(text) {
		if !strings.Contains(line, `"server"`) { // another kind of connector, or a message from the tool that made the dump
			continue
		}
		var key json.RawMessage
		decoder := json.NewDecoder(strings.NewReader(line))
		if decoder.Decode(&key) != nil || !strings.HasPrefix(unwrap(string(key)), "[") {
			return nil, errNoOffsets // fail, rather than use an earlier offset
		}
		value := strings.Trim(line[decoder.InputOffset():], " \t\n:|,;=-")
		if strings.EqualFold(value, "null") {
			value = ""
		}
		records = append(records, offsetRecord{string(key), value})
	}
	if len(records) == 0 {
		return nil, errNoOffsets
	}
	return records, nil
}

// These are the fixed parts of a HashMap<byte[], byte[]> in Java's serialization.
const (
	javaMagic      = "\xac\xed\x00\x05"
	javaHashMap    = "sr\x00\x11java.util.HashMap\x05\x07\xda\xc1\xc3\x16\x60\xd1\x03\x00\x02F\x00\x0aloadFactorI\x00\x09thresholdxp"
	javaMapSizes   = 4 + 4 + 2 + 4 + 4 // load factor, threshold, a block's header, buckets, entries
	javaFirstArray = "ur\x00\x02[B\xac\xf3\x17\xf8\x06\x08\x54\xe0\x02\x00\x00xp"
	javaNextArray  = "uq\x00\x7e\x00\x02"
	javaNull       = "p"
	javaEnd        = "x"
)

func javaOffsetRecords(data []byte) (records []offsetRecord, err error) {
	damaged := errors.New("it is not a complete offsets file of a standalone worker: copy it after the worker has stopped")
	take := func(prefix string) (found bool) {
		data, found = bytes.CutPrefix(data, []byte(prefix))
		return found
	}
	array := func() (text string, ok bool) {
		if take(javaNull) {
			return "", true
		}
		if !take(javaFirstArray) && !take(javaNextArray) || len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
			return "", false
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		text, data = string(data[4:end]), data[end:]
		return text, true
	}
	if !take(javaMagic+javaHashMap) || len(data) < javaMapSizes {
		return nil, damaged
	}
	for data = data[javaMapSizes:]; !take(javaEnd); {
		key, keyOK := array()
		value, valueOK := array()
		if !keyOK || !valueOK {
			return nil, damaged
		}
		records = append(records, offsetRecord{key, value})
	}
	return records, nil
}
