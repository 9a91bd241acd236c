package mysqlconn

import (
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]Address{
		"mysql://root@db":                   {Host: "db:3306", User: "root"},
		" MySQL://u:p@ss/w#rd?$@db:3307/ ":  {Host: "db:3307", User: "u", Password: "p@ss/w#rd?$"},
		"mariadb://u%40x:a%2Fb@[::1]":       {Host: "[::1]:3306", User: "u@x", Password: "a/b"},
		"mysql://u:100%:sure@127.0.0.1:330": {Host: "127.0.0.1:330", User: "u", Password: "100%:sure"},
		"file:///var/lib/my%20logs":         {Dir: "/var/lib/my logs"},
		"file://./binlogs":                  {Dir: "./binlogs"},

		"file:///a%3F?lower_case_table_names=1": {Dir: "/a?", LowerCaseNames: "1"},
	} {
		if got, err := ParseURL(text); err != nil || got != want {
			t.Errorf("%q: got %#v (%v)", text, got, err)
		}
	}
	for _, text := range []string{
		"u:secret@db", "mysql://u:secret", "mysql://u:secret@", "mysql://u:secret@db:x", "mysql://u:secret@db/shop", "file://",
		"file://?lower_case_table_names=1", "file:///a?lower_case_table_names=3", "file:///a?1",
	} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestURLWithNoHost(t *testing.T) {
	for _, password := range []string{"secret", "secret@", "secret@123", "secret@1.5", "x@secret!", "x@secret$1:2", "x@se%cret", "x@sécret", "x@-secret"} {
		_, err := ParseURL("mysql://u:" + password)
		if err == nil || !strings.Contains(err.Error(), "a host") || strings.Contains(err.Error(), "cret") {
			t.Errorf("%q: got %v", password, err)
		}
	}
	for _, host := range []string{"db", "my_db-1", "3f2a", "1-2", "db.example.", "10.db", "127.0.0.1", "[fe80::1%lo]"} {
		if got, err := ParseURL("mysql://u:p@" + host); err != nil || got.Host != host+":3306" {
			t.Errorf("%q: got %q (%v)", host, got.Host, err)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("mysql://u:p@db:3306")
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := ParseURL(text); err == nil && (address.Dir == "") == (address.Host == "") {
			t.Errorf("%#v is not one of a server and a directory", address)
		}
	})
}
