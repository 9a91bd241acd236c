package strictyaml

import (
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var plainKey = regexp.MustCompile(`^[\w. -]{1,40}$`)

// describe names a key, unless the key may be part of a password that was split at a comma or a colon.
func (e entry) describe() string {
	if !plainKey.MatchString(e.key) || isNull(resolve(e.value)) {
		return "key"
	}
	return "key " + strconv.Quote(e.key)
}

func (d *decoder) unknownKey(e entry, fields map[string]reflect.StructField, path string) {
	keys := slices.Sorted(maps.Keys(fields))
	meant, near := nearest(e.key, keys)
	advice := "did you mean " + meant + "?"
	before, _, colon := strings.Cut(e.key, ":")
	if _, known := fields[before]; colon && known {
		meant, advice = before, "put a space after "+before+":"
	} else if section := sectionOf(e.key, keys, fields); section != "" {
		meant, advice = child(section, e.key), "it belongs under "+section+", indented"
	} else if !near {
		meant, advice = "", "the keys here are "+strings.Join(keys, ", ")
	}
	d.Problems = append(d.Problems, Problem{e.line, path, errors.New("unknown " + e.describe() + ": " + advice)})
	if meant != "" && d.lines[child(path, meant)] == 0 {
		d.unread[child(path, meant)] = true
	}
}

// keysOf lists a struct's keys, for the end of a message.
func keysOf(t reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	return "; the keys are " + strings.Join(slices.Sorted(maps.Keys(fieldsOf(t))), ", ")
}

// sectionOf returns the first of keys that has key directly below it, or "".
func sectionOf(key string, keys []string, fields map[string]reflect.StructField) string {
	for _, section := range keys {
		if t := fields[section].Type; t.Kind() == reflect.Struct {
			if _, found := fieldsOf(t)[key]; found {
				return section
			}
		}
	}
	return ""
}

// nearest returns the choice most like word, and whether word may be a typo for it.
func nearest(word string, choices []string) (best string, near bool) {
	const longest = 64
	if word == "" || len(word) > longest {
		return "", false
	}
	least := longest
	for _, choice := range choices {
		if edits := distance(word, choice); edits < least {
			best, least = choice, edits
		}
	}
	if least <= (len(best)+2)/3 {
		return best, true
	}
	for _, choice := range choices {
		if strings.Contains(word, choice) || len(word) > 2 && strings.Contains(choice, word) {
			return choice, true
		}
	}
	return best, false
}

// distance counts the insertions, deletions, replacements and adjacent swaps that turn a into b.
func distance(a, b string) int {
	edits := make([][]int, len(a)+1)
	for i := range edits {
		edits[i] = make([]int, len(b)+1)
		for j := range edits[i] {
			switch {
			case i == 0 || j == 0:
				edits[i][j] = i + j
			case a[i-1] == b[j-1]:
				edits[i][j] = edits[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				edits[i][j] = 1 + min(edits[i-2][j-2], edits[i-1][j], edits[i][j-1])
			default:
				edits[i][j] = 1 + min(edits[i-1][j-1], edits[i-1][j], edits[i][j-1])
			}
		}
	}
	return edits[len(a)][len(b)]
}
