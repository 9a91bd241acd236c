// Package strictyaml decodes a configuration file over a struct's defaults. It is strict about keys
// and lenient about spelling, and it finds all errors in one pass, each with its line.
//
// Fields are named by their yaml tags, and ",inline" flattens a struct. Two more tags are read:
//
//	enum:"a,b,c"   the string, or each string of the list, is one of these
//	expand:"url"   variables in a URL's user and password are escaped
//
// An error never quotes a value, because any value may be a secret under the wrong key.
package strictyaml

import (
	"reflect"
	"strings"
)

// Options adapt Decode to its surroundings.
type Options struct {
	// LookupEnv returns the value of ${NAME}.
	LookupEnv func(name string) (string, bool)
	// Types are the values of the "type" key, which chooses what an interface
	// field holds. New returns a pointer to the defaults of one of them.
	Types []string
	New   func(typeName string) any
}

// A Problem is one error in a file.
type Problem struct {
	Line int    // from 1, or 0 for the file as a whole
	Path string // such as "sinks[0].fallback.dir"; empty at the top
	Err  error
}

// A Document is what Decode learned about a file.
type Document struct {
	Problems []Problem

	lines  map[string]int
	unread map[string]bool // paths whose value did not reach the struct
	// written lists the paths of the keys that have a value.
	written []string
}

// Decode reads YAML or JSON into the struct that target points to. Keys that are absent, null or
// invalid leave their fields unchanged.
func Decode(data []byte, target any, options Options) *Document {
	d := decoder{Options: options, Document: &Document{lines: map[string]int{}, unread: map[string]bool{}}}
	root, problem := parse(data)
	if problem != nil {
		d.Problems, d.unread[""] = []Problem{*problem}, true
	} else {
		d.decode(root, reflect.ValueOf(target).Elem(), place{})
	}
	return d.Document
}

// Line returns the line of path or, if the file lacks it, of the nearest enclosing key. It is 0 if
// there is none.
func (d *Document) Line(path string) int {
	for path != "" && d.lines[path] == 0 {
		path = parent(path)
	}
	return d.lines[path]
}

// Unread reports whether an error kept the value at path from being decoded. A further error about
// that value would be redundant.
func (d *Document) Unread(path string) bool {
	for path != "" && !d.unread[path] {
		path = parent(path)
	}
	return d.unread[path]
}

func parent(path string) string { return path[:max(strings.LastIndexAny(path, ".["), 0)] }

func child(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
