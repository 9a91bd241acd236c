package strictyaml

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

type settings struct {
	Name   string `yaml:"name"`
	Server struct {
		URL      string        `yaml:"url" expand:"url"`
		Password string        `yaml:"password"`
		ID       uint32        `yaml:"id"`
		Tables   []string      `yaml:"tables"`
		Wait     time.Duration `yaml:"wait"`
		Sync     *bool         `yaml:"sync"`
		IP       netip.Addr    `yaml:"ip"`
	} `yaml:"server"`
	Outputs []fmt.Stringer `yaml:"outputs"`
}

type common struct {
	Tries int `yaml:"tries"`
}

type output struct {
	common `yaml:",inline"`
	Format string            `yaml:"format" enum:"json,avro"`
	Parts  []string          `yaml:"parts" enum:"database,table"`
	Extra  map[string]string `yaml:"extra"`
	Dir    string            `yaml:"dir"`
}

func (o *output) String() string { return fmt.Sprint(*o) }

var environment = map[string]string{"EMPTY": "", "LIST": "a.b, c.d", "ID": "7", "TRICKY": "x\nname: ${ID} #", "PASSWORD": "p@/%41,#"}

func decode(text string) (settings, *Document) {
	got := settings{Name: "default"}
	document := Decode([]byte(text), &got, Options{
		LookupEnv: func(name string) (string, bool) { value, set := environment[name]; return value, set },
		Types:     []string{"queue"},
		New:       func(string) any { return &output{common: common{3}, Format: "json"} },
	})
	return got, document
}

func mustDecode(t *testing.T, text string) settings {
	t.Helper()
	got, document := decode(text)
	if document.Problems != nil {
		t.Fatalf("problems:\n%s", list(document))
	}
	return got
}

func list(d *Document) (text string) {
	for _, problem := range d.Problems {
		text += fmt.Sprintf("%d %s: %v\n", problem.Line, problem.Path, problem.Err)
	}
	return text
}

const clean = `name: café
server:
  id: 10
  tables: [a.b, "/c\\.d{1,2}/"]
  wait: 90s
  sync: true
  ip: 127.0.0.1
outputs:
  - type: queue
    format: avro
    parts: [table]
    extra: {min.ISR: 2}
`

func TestSpellingsOfOneFile(t *testing.T) {
	want := settings{Name: "café", Outputs: []fmt.Stringer{
		&output{common: common{3}, Format: "avro", Parts: []string{"table"}, Extra: map[string]string{"min.ISR": "2"}},
	}}
	want.Server.ID, want.Server.Tables, want.Server.Wait = 10, []string{"a.b", `/c\.d{1,2}/`}, 90*time.Second
	want.Server.Sync, want.Server.IP = new(true), netip.MustParseAddr("127.0.0.1")

	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, mark).NewEncoder().String(with("\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM":              "\ufeff" + clean,
		"CRLF":             with("\n", "\r\n"),
		"CR":               with("\n", "\r"),
		"UTF-16LE":         utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         utf16(unicode.BigEndian, unicode.UseBOM),
		"unmarked UTF-16":  utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"no-break spaces":  with("  ", "\u00a0\u00a0", "id: ", "id:\u00a0", "- ", "-\u00a0"),
		"blank lines":      with("\n", " \n\t\n"),
		"document markers": "---\n" + clean + "---\n",
		"letter case":      with("server", "SERVER", "format: avro", "Format: Avro", "[table]", "[TABLE]", "queue", "Queue", "true", "YES"),
		"stray spaces":     with("café", `" café "`, "id: 10", `id : " 10"`, "90s", "1 min 30 S"),
		"leading zero":     with("id: 10", "id: 010"),
		"string for list":  with(`[a.b, "/c\\.d{1,2}/"]`, `a.b, /c\.d{1,2}/,`, "[table]", "table"),
		"whole float":      with("id: 10", "id: 10.0"),
		"one item":         with("- type", "  type"),
		"merge":            with("format: avro", "<<: [{format: avro, parts: database}, {format: json}]"),
		"null is default":  clean + "    tries:\n",
		"JSON": "{\n\t\"name\": \"caf\\u00e9\",\n\t\"server\": {\"id\":10, \"tables\": [\"a.b\", \"\\/c\\\\.d{1,2}/\"], \"wait\": \"90s\", \"sync\": true, \"ip\": \"127.0.0.1\"},\n" +
			"\t\"outputs\": [{\"type\": \"queue\", \"format\": \"avro\", \"parts\": [\"table\"], \"extra\": {\"min.ISR\": 2}}]\n}",
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustDecode(t, text); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestVariables(t *testing.T) {
	for text, want := range map[string]string{
		"${ID}-${ID}":         "7-7",
		"${UNSET:-a b}":       "a b",
		"${EMPTY:-a}${EMPTY}": "a",
		"${EMPTY:-}":          "",
		"${ID:-8}":            "7",
		"$${ID} $ID a$":       "${ID} $ID a$",
		"${TRICKY}":           environment["TRICKY"],
	} {
		if got := mustDecode(t, "name: "+text+"\n# ${UNSET}").Name; got != want {
			t.Errorf("%s gave %q, want %q", text, got, want)
		}
	}
	got := mustDecode(t, "server:\n id: ${ID}\n tables: ${LIST}\n url: x://u:${PASSWORD}@${LIST}\n password: ' ${PASSWORD}'").Server
	if got.ID != 7 || !slices.Equal(got.Tables, []string{"a.b", "c.d"}) || got.URL != "x://u:p%40%2F%2541%2C%23@a.b, c.d" || got.Password != " p@/%41,#" {
		t.Errorf("got %+v", got)
	}
}

func TestHomeDir(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	got := mustDecode(t, "name: ~/a\noutputs: {type: queue, dir: ~/b}")
	if dir := got.Outputs[0].(*output).Dir; got.Name != "~/a" || dir != "/home/u/b" {
		t.Errorf("got name %q and dir %q", got.Name, dir)
	}
}

func TestProblems(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	for _, c := range []struct{ text, want string }{
		{"# nothing\n", "0 : the file is empty"},
		{"naem: a", `1 : unknown key "naem": did you mean name?`},
		{"\ntables: a.b", `2 : unknown key "tables": it belongs under server`},
		{"zzz: 1", `1 : unknown key "zzz": the keys here are name, outputs, server`},
		{"name: a\nName: b", `2 : key "name" is already set on line 1`},
		{"name: a\n---\nname: b", "3 : a second document"},
		{"server:\n  id: 1\n\twait: 1s", "3 : YAML cannot be indented with tabs"},
		{"name: a\nserver:\n  id: 1\n  wait: 1s\n sync: true\n", "5 : check the indentation"},
		{"{\n\"name\": \"a\",\n\"server\": {\n\"id\": 1,\n\"sync\": true\n\"wait\": \"1s\"\n}\n}", "5 : check the indentation, quotes and brackets on and around this line (did not find expected ',' or '}')"},
		{"server:\n  tables: *.orders", "2 : put a value that starts with"},
		{"name: {a}.{b}", "1 : put a value that starts with"},
		{"```yaml\nname: a\n```", "1 : remove the ```"},
		{"{\n// why\n\"name\": \"a\"}", "2 : a comment starts with #"},
		{"name: {a}", "1 name: expected one value, not keys"},
		{"server:\n  tables: [${LIST}]", "2 : inside [ ] or { }, put a value with ${VARIABLE} in quotes"},
		{`name: "/a\.b/"`, `1 : inside "double quotes" a backslash`},
		{"name: “a”", "1 name: the value has typographic quotes"},
		{"\nname: caf\xe9", "2 : the line has a control character, or is not UTF-8"},
		{"server:\n  id: -1", "2 server.id: must be a whole number from 0 to 4294967295"},
		{"server:\n  id: ${EMPTY:-}", "2 server.id: the value is empty"},
		{"server:\n  id: ${EMPTY}", "2 server.id: the variable EMPTY is empty"},
		{"server:\n  tables: ${EMPTY}", "2 server.tables: the variable EMPTY is empty"},
		{"name: ' ${EMPTY}${EMPTY}'", "1 name: the variable EMPTY is empty"},
		{"server: true", "1 server: expected keys and values here, indented and each written as key: value; the keys are id, ip, "},
		{"server:\n  wait: 5", "2 server.wait: must be a duration with its unit"},
		{"server:\n  wait: 999999999d", "2 server.wait: the duration is too long"},
		{"server:\n  tables:\n  - a.b\n  -\n", "4 server.tables[1]: the item is empty"},
		{"name: ${UNSET}", "1 name: the environment lacks UNSET"},
		{"outputs:\n- tries: 1", "2 outputs[0]: the key type is missing"},
		{"outputs:\n- tries: 1\n  type: qeueu", "3 outputs[0].type: must be one of queue; did you mean queue?"},
		{"outputs:\n- type: queue\n  parts: table, row", "3 outputs[0].parts[1]: must be one of database, table"},
		{strings.Repeat("#", MaxSize+1), "0 : the file is larger than 1 MiB"},
		{"name: " + strings.Repeat("[", 100_000), "0 : nested more than 32"},
		{"name: &a [*a]", "1 : nested more than 32"},
		{bomb, "1 : more than 100000 values"},

		{"server:\n  url:x://u:hunter2@h", "2 server: expected keys and values"},
		{"server: {url:x://u:hunter2@h}", "1 server: unknown key: put a space after url:"},
		{"server: {password: a,hunter2}", "1 server: unknown key: "},
		{"server:\n  password: *hunter2", "2 : put a value that starts with"},
		{"server:\n  password: !hunter2", "2 server.password: put a value that starts with"},
		{"server:\n  password: &hunter2", "2 server.password: put a value that starts with"},
		{"server:\n  password: a${hunter2", "2 server.password: write ${NAME}"},
		{"server:\n  ip: hunter2", "2 server.ip: "},
		{"server:\n  sync: hunter2", "2 server.sync: must be true or false"},
	} {
		_, document := decode(c.text)
		if got := list(document); len(document.Problems) != 1 || !strings.HasPrefix(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.80q\ngot  %swant %s", c.text, got, c.want)
		}
	}
}

func TestSplit(t *testing.T) {
	for text, want := range map[string][]string{
		" , ":                       nil,
		"a:1,b:2":                   {"a:1", "b:2"},
		"/a{1,2}/ , b.*,/c/d,e/":    {"/a{1,2}/", "b.*", "/c/d,e/"},
		"x://u:a,b@h1, x://u:c@h2,": {"x://u:a,b@h1", "x://u:c@h2"},
	} {
		if got := Split(text); !slices.Equal(got, want) {
			t.Errorf("Split(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{clean, `{"name": "${ID:-1}$$"}`, "outputs: [&a {type: queue}, {<<: *a}]", "server: {url: 'x://${ID}@h'}", "\xff\xfen\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, document := decode(text)
		normal, unreadable := normalize([]byte(text))
		if unreadable != nil {
			return
		}
		lines := 1 + strings.Count(normal, "\n") + strings.Count(normal, "\u2028") + strings.Count(normal, "\u2029")
		for _, problem := range document.Problems {
			if problem.Line < 0 || problem.Line > lines+1 || strings.Contains(problem.Err.Error(), "\n") {
				t.Errorf("a file of %d lines has the problem %+v", lines, problem)
			}
		}
		if document.Problems == nil && slices.Contains(got.Outputs, nil) {
			t.Error("an output is missing, and no problem says why")
		}
	})
}
