package condition

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// step leads to an object's member, or to an array's item if index is not negative.
type step struct {
	member []byte
	index  int
}

var pathStep = regexp.MustCompile(`^\s*(?:\.\s*([\pL_$][\pL\pN\pM_$]*|"(?:[^"\\]|\\.)*")|\[\s*(\d{1,9})\s*\])`)

func parsePath(text string) (path []step, ok bool) {
	text, ok = strings.CutPrefix(strings.TrimSpace(text), "$")
	for ok && text != "" {
		match := pathStep.FindStringSubmatch(text)
		if match == nil {
			return nil, false
		}
		next := step{member: []byte(match[1]), index: -1}
		switch {
		case match[2] != "":
			next.index, _ = strconv.Atoi(match[2])
		case next.member[0] != '"':
		case json.Valid(next.member):
			next.member = jsontext.AppendUnquoted(nil, next.member)
		default:
			return nil, false
		}
		path, text = append(path, next), text[len(match[0]):]
	}
	return path, ok
}

// extract also takes text, which is what MariaDB's JSON columns are. Text that is not JSON gives NULL.
func (c *compiler) extract(document node, pathText string) node {
	path, ok := parsePath(pathText)
	switch {
	case !ok:
		return c.failf(`%.60q is not a path to a single JSON value: write it like '$.address."post code"' or '$.items[0]'`, pathText)
	case document.kind != nullKind && document.kind != textKind && document.kind != jsonKind:
		return c.failf("a JSON path takes JSON or text, not %s", document)
	}
	return derive(jsonKind, document, func(s *Scratch, v value) value {
		if document.kind == textKind && !json.Valid(v.data) {
			return null
		}
		found := bytes.TrimSpace(v.data)
		for _, step := range path {
			found = s.follow(found, step)
		}
		return value{data: found, null: len(found) == 0}
	})
}

// follow returns nil if there is no such value. As on a server, [0] of a non-array value is the value
// itself.
func (s *Scratch) follow(container []byte, to step) []byte {
	switch isArray := bytes.HasPrefix(container, []byte("[")); {
	case to.index == 0 && !isArray:
		return container
	case isArray != (to.index >= 0):
		return nil
	}
	index := 0
	for member := range jsontext.Container(container).Members {
		if index == to.index || to.index < 0 && bytes.Equal(s.unquoted(member.Name), to.member) {
			return member.Value
		}
		index++
	}
	return nil
}

// unquoted returns the text of a JSON string, and any other value as it is.
func (s *Scratch) unquoted(text []byte) []byte {
	switch {
	case !bytes.HasPrefix(text, []byte(`"`)):
		return text
	case bytes.IndexByte(text, '\\') < 0:
		return text[1 : len(text)-1]
	}
	start := len(s.text)
	s.text = jsontext.AppendUnquoted(s.text, text)
	return s.text[start:]
}

func (c *compiler) unquote(n node) node {
	if n.kind != nullKind && n.kind != jsonKind {
		return c.failf("JSON_UNQUOTE takes the result of JSON_EXTRACT, not %s", n)
	}
	n = derive(textKind, n, func(s *Scratch, v value) value { return value{data: s.unquoted(v.data)} })
	n.unquoted = true
	return n
}

// MySQL orders JSON values by their types first.
const (
	nullRank = iota
	numberRank
	stringRank
	containerRank
	booleanRank
)

func rankOf(text []byte) int {
	switch {
	case len(text) == 0 || text[0] == 'n': // a column that DDL has added to a row may be empty
		return nullRank
	case text[0] == '"':
		return stringRank
	case text[0] == '{' || text[0] == '[':
		return containerRank
	case text[0] == 't' || text[0] == 'f':
		return booleanRank
	}
	return numberRank
}

// jsonOrder compares a JSON value with one of other's.
func (c *compiler) jsonOrder(other node) order {
	rank, alike := numberRank, compareJSONNumber
	switch {
	case other.boolean:
		rank, alike = booleanRank, func(s *Scratch, a, b value) int { return truth(a.data[0] == 't').exact.compare(b.exact, &s.temporary) }
	case other.kind == textKind:
		rank, alike = stringRank, func(s *Scratch, a, b value) int { return bytes.Compare(s.unquoted(a.data), b.data) }
	case !other.kind.isNumber():
		c.failf("JSON cannot be compared with %s: use ->> instead of ->", other)
	}
	return func(s *Scratch, a, b value) int {
		if own := rankOf(a.data); own != rank {
			return cmp.Compare(own, rank)
		}
		return alike(s, a, b)
	}
}

func compareJSONNumber(s *Scratch, a, b value) int {
	const longestDecimal = 100
	if b.exact == nil || len(a.data) > longestDecimal || bytes.ContainsAny(a.data, "eE") {
		return cmp.Compare(leadingFloat(a.data), b.toFloat())
	}
	return s.decimal(a.data).exact.compare(b.exact, &s.temporary)
}
