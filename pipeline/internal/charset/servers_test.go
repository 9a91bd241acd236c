package charset

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/client"
)

var (
	addresses = flag.String("servers", "", "comma-separated HOST:PORT of servers to compare with (root, no password)")
	update    = flag.Bool("update", false, "record the data files from -servers")
)

type server struct {
	conn    *client.Conn
	version string
	mariaDB bool
}

func connect(t *testing.T) (servers []*server) {
	if *addresses == "" {
		t.Skip("needs -servers")
	}
	for address := range strings.SplitSeq(*addresses, ",") {
		conn, err := client.Connect(strings.TrimSpace(address), "root", "", "")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		s := &server{conn: conn}
		s.version, _, _ = strings.Cut(s.query(t, "SELECT VERSION()")[0][0], "-")
		s.mariaDB = strings.Contains(conn.GetServerVersion(), "MariaDB")
		s.query(t, "SET character_set_results = NULL")
		servers = append(servers, s)
	}
	return servers
}

func (s *server) String() string {
	if s.mariaDB {
		return "MariaDB " + s.version
	}
	return "MySQL " + s.version
}

func (s *server) query(t *testing.T, format string, args ...any) (rows [][]string) {
	t.Helper()
	result, err := s.conn.Execute(fmt.Sprintf(format, args...))
	if err != nil {
		t.Fatalf("%v: %.80s: %v", s, format, err)
	}
	if result.Resultset == nil {
		return nil
	}
	for i, values := range result.Values {
		row := make([]string, len(values))
		for j := range row {
			row[j] = strings.Clone(must(result.GetString(i, j)))
		}
		rows = append(rows, row)
	}
	return rows
}

// charsets returns those that the server offers, all of which must be known.
func (s *server) charsets(t *testing.T) (sets []*Charset) {
	for _, row := range s.query(t, "SELECT character_set_name, maxlen FROM information_schema.character_sets") {
		c := Lookup(row[0])
		if c == nil || c.MaxBytes != number(row[1], 10) {
			t.Fatalf("%v has %s with up to %s bytes, we have %v", s, row[0], row[1], c)
		}
		sets = append(sets, c)
	}
	return sets
}

// collations returns rows of id, name and character set.
func (s *server) collations(t *testing.T) [][]string {
	if s.mariaDB { // its other table has no ids for the uca1400 collations
		return s.query(t, "SELECT id, full_collation_name, character_set_name FROM information_schema.collation_character_set_applicability")
	}
	return s.query(t, "SELECT id, collation_name, character_set_name FROM information_schema.collations")
}

// convert fails the test if the server considers any of codes ill-formed.
func (s *server) convert(t *testing.T, c *Charset, codes []byte) []byte {
	return []byte(s.query(t, "SELECT CONVERT(_%s x'%x' USING utf8mb4)", c.Name, codes)[0][0])
}

func TestServers(t *testing.T) {
	if *update {
		t.Skip("the data is being replaced")
	}
	for _, s := range connect(t) {
		t.Run(s.String(), func(t *testing.T) {
			for _, row := range s.collations(t) {
				want := Lookup(row[2])
				if ByCollationID(uint16(number(row[0], 10)), s.mariaDB) != want || ByCollationName(row[1]) != want {
					t.Errorf("collation %v is not known as such", row)
				}
			}
			for _, c := range s.charsets(t) {
				codes := everyCode(c)
				got, want := []rune(string(c.AppendUTF8(nil, codes))), []rune(string(s.convert(t, c, codes)))
				if len(got) != len(want) {
					t.Fatalf("%s: %d characters, want %d", c.Name, len(got), len(want))
				}
				for i := range want {
					if got[i] != want[i] {
						t.Errorf("%s: code number %d is %U, want %U", c.Name, i, got[i], want[i])
					}
				}
				checkShapes(t, s, c)
				if s.mariaDB {
					checkIllFormed(t, s, c)
				}
			}
		})
	}
}

// checkShapes checks that the server has no codes beyond those of everyCode,
// among all sequences of one and two bytes and, for EUC-JP, those of three.
func checkShapes(t *testing.T, s *server, c *Charset) {
	codec, ok := c.codec.(*table)
	if !ok || c.MaxBytes == 1 {
		return
	}
	const nibbles = "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7" +
		" UNION SELECT 8 UNION SELECT 9 UNION SELECT 10 UNION SELECT 11 UNION SELECT 12 UNION SELECT 13 UNION SELECT 14 UNION SELECT 15)"
	prefixes := []int{0}
	if c.MaxBytes == 3 {
		prefixes = append(prefixes, 0x8F0000)
	}
	for _, prefix := range prefixes {
		for _, row := range s.query(t, `SELECT code FROM
			(SELECT CHAR(%[3]d + a.n * 4096 + b.n * 256 + c.n * 16 + d.n) code FROM %[1]s a, %[1]s b, %[1]s c, %[1]s d) codes
			WHERE HEX(CONVERT(code USING %[2]s)) = HEX(code) AND CHAR_LENGTH(CONVERT(code USING %[2]s)) = 1`, nibbles, c.Name, prefix) {
			if c.Name == "eucjpms" && len(row[0]) == 1 && !s.mariaDB {
				continue // MySQL lets any byte pass at the end of a string
			}
			if p, _ := codec.find([]byte(row[0])); p == nil || len(p.places) != len(row[0]) {
				t.Errorf("%s lacks the code %X", c.Name, row[0])
			}
		}
	}
}

// checkIllFormed compares random bytes, which only MariaDB converts.
func checkIllFormed(t *testing.T, s *server, c *Charset) {
	src := make([]byte, 1<<16)
	must(rand.NewChaCha8([32]byte{}).Read(src))
	want := []byte(s.query(t, "SELECT CONVERT(CONVERT(x'%x' USING %s) USING utf8mb4)", src, c.Name)[0][0])
	for i := range want {
		if want[i] == 0xED && want[i+1] >= 0xA0 { // a surrogate
			utf8.EncodeRune(want[i:], utf8.RuneError)
		}
	}
	if !bytes.Equal(c.AppendUTF8(nil, src), want) {
		t.Errorf("%s: random bytes convert otherwise", c.Name)
	}
}
