package integration_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestColumnRulesHoldInSnapshotAndStream(t *testing.T) {
	const secret = "a secret of some length"
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	sql.Exec(`CREATE TABLE people (id INT PRIMARY KEY, email VARCHAR(40), phone VARCHAR(20), born DATE, card VARCHAR(20), note TEXT, city TEXT);
		INSERT INTO people VALUES (-7, 'private@example.org', 'private-1', '1990-01-02', 'private-2', 'private-3', 'Bergen')`)
	stream := harness.NewStream(t, server, database+".*")
	people := database + ".people."
	stream.Source["start"] = "snapshot"
	stream.Source["include_columns"] = []string{"/" + people + "(email|phone|born|card|city)/"}
	stream.Source["exclude_columns"] = []string{people + "CARD"}
	stream.Source["mask_columns"] = []harness.Keys{
		{"columns": []string{people + "id", people + "email"}, "with": "hash", "secret": secret},
		{"columns": people + "phone", "with": "fixed", "value": "***"},
		{"columns": people + "born", "with": nil},
	}
	stream.ToKafka(kafka)
	stream.ToFile()
	stream.CatchUp()
	sql.Exec("UPDATE people SET email = NULL, city = 'Oslo'")
	stream.CatchUp()

	hash := func(text string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(text))
		return fmt.Sprintf(`"%x"`, mac.Sum(nil))
	}
	image := func(email, city string) string {
		return fmt.Sprintf(`{"id":%s,"email":%s,"phone":"***","born":null,"city":%q}`, hash("-7"), email, city)
	}
	old := image(hash("private@example.org"), "Bergen")
	want := []string{`{"op":"r","before":null,"after":` + old, `{"op":"u","before":` + old + `,"after":` + image("null", "Oslo")}
	records := kafka.ReadTopic(t, stream.Name)
	if len(records) != len(want) {
		t.Fatalf("%d records, want %d", len(records), len(want))
	}
	for i, record := range records {
		if string(record.Key) != `{"id":`+hash("-7")+`}` || !strings.HasPrefix(string(record.Value), want[i]) {
			t.Errorf("got %s %s\nwant %s", record.Key, record.Value, want[i])
		}
	}
	err := filepath.WalkDir(stream.Dir, func(path string, entry fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), "private") {
			t.Errorf("%s holds a value that was to stay private", entry.Name())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestColumnRulesThatCannotWorkAreRefused(t *testing.T) {
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	server.Connect(t, database).Exec("CREATE TABLE people (id INT PRIMARY KEY, email TEXT)")
	for _, test := range []struct {
		key   string
		rule  any
		code  int
		cause string
	}{
		{"mask_columns", []harness.Keys{{"columns": database + ".people.emial"}}, 2, "matches no column"},
		{"exclude_columns", database + ".people.emial", 2, "matches no column"},
		{"include_columns", database + ".people.emial", 2, "matches no column"},
		{"exclude_columns", database + ".people.id", 1, "is in the key"},
		{"mask_columns", []harness.Keys{{"columns": database + ".people.id", "with": "fixed"}}, 1, "mask it with a hash"},
	} {
		stream := harness.NewStream(t, server, database+".*")
		stream.Source["start"], stream.Source[test.key] = "snapshot", test.rule
		stream.ToFile()
		if result := stream.Run("run", "--until", "caught-up"); result.Code != test.code || !strings.Contains(result.Stderr, test.cause) {
			t.Errorf("%s %v: exit code %d, want %d and %q: %s", test.key, test.rule, result.Code, test.code, test.cause, result.Stderr)
		}
	}
}
