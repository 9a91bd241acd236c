// Package platforms_test runs the binary against managed services, proxies and MySQL's relatives. A
// service that is not available is simulated by a real server behind a stand-in that behaves as documented.
package platforms_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

// packet is a packet of the MySQL protocol.
type packet struct {
	sequence byte
	payload  []byte
}

func readPacket(r io.Reader) (packet, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return packet{}, err
	}
	p := packet{header[3], make([]byte, binary.LittleEndian.Uint32(header[:])&(1<<24-1))}
	_, err := io.ReadFull(r, p.payload)
	return p, err
}

func (p packet) write(w io.Writer) error {
	header := binary.LittleEndian.AppendUint32(nil, uint32(len(p.payload))|uint32(p.sequence)<<24)
	_, err := w.Write(append(header, p.payload...))
	return err
}

func errorPacket(sequence byte, code uint16, message string) packet {
	return packet{sequence, append(binary.LittleEndian.AppendUint16([]byte{0xff}, code), message...)}
}

// standIn listens on loopback, and gives serve each client with a connection to the server.
func standIn(t *testing.T, server *harness.MySQL, serve func(client, server net.Conn)) *harness.MySQL {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if upstream, err := net.Dial("tcp", server.Addr); err == nil {
					defer upstream.Close()
					serve(client, upstream)
				}
			}()
		}
	}()
	return &harness.MySQL{Version: server.Version, Addr: listener.Addr().String()}
}

// relay passes packets both ways until a side closes. An edit may be nil.
func relay(client, server net.Conn, editRequest, editAnswer func([]byte) []byte) {
	pass := func(from, to net.Conn, edit func([]byte) []byte) {
		defer to.Close()
		for {
			p, err := readPacket(from)
			if err == nil && edit != nil {
				p.payload = edit(p.payload)
			}
			if err != nil || p.write(to) != nil {
				return
			}
		}
	}
	go pass(server, client, editAnswer)
	pass(client, server, editRequest)
}

// withVariable shows one of the server's variables under a name that only some platform has.
func withVariable(t *testing.T, server *harness.MySQL, name, own string) *harness.MySQL {
	counted := func(text string) []byte { return append([]byte{byte(len(text))}, text...) }
	return standIn(t, server, func(client, server net.Conn) {
		relay(client, server,
			func(request []byte) []byte {
				return bytes.ReplaceAll(request, []byte("'"+name+"'"), []byte("'"+own+"'"))
			},
			func(row []byte) []byte {
				if value, found := bytes.CutPrefix(row, counted(own)); found {
					return append(counted(name), value...)
				}
				return row
			})
	})
}

func asAliyun(t *testing.T, server *harness.MySQL) *harness.MySQL {
	return withVariable(t, server, "rds_release_date", "protocol_version")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// stops returns the log of a run that must fail.
func stops(t *testing.T, s *harness.Stream) string {
	t.Helper()
	result := s.Run("run", "--until", "caught-up")
	if result.Code != 1 {
		t.Fatalf("exit code %d, want 1:\n%s", result.Code, result.Stderr)
	}
	return result.Stderr
}

// findings returns what `check` says under a name at a level, with the fixes.
func findings(t *testing.T, s *harness.Stream, level sinks.Level, name string) (text string) {
	t.Helper()
	var report struct{ Errors, Warnings, Passed sinks.Findings }
	must(t, json.Unmarshal([]byte(s.Run("check", "--json").Stdout), &report))
	for _, f := range append(append(report.Errors, report.Warnings...), report.Passed...).At(level) {
		if f.Check == name {
			text += f.Message + "\n" + strings.Join(f.Fix, "\n")
		}
	}
	return text
}

// change is a row's message.
type change struct {
	Op            string
	Before, After json.RawMessage
	Source        struct{ DB, Table string }
}

func (c change) String() string { return c.Op + " " + string(c.Before) + " " + string(c.After) }

func changesIn(t *testing.T, messages [][]byte) (changes []change) {
	t.Helper()
	for _, message := range messages {
		var c change
		must(t, json.Unmarshal(message, &c))
		if c.Op != "ddl" {
			changes = append(changes, c)
		}
	}
	return changes
}

func expectDumped(t *testing.T, s *harness.Stream, want ...string) {
	t.Helper()
	var got []string
	for _, c := range changesIn(t, s.Dumped()) {
		got = append(got, c.String())
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("got %q, want %q", got, want)
	}
}

// oneRow returns a stream to a dump that will copy the row {"id":1} through an address.
func oneRow(t *testing.T, server, through *harness.MySQL) *harness.Stream {
	t.Helper()
	database := server.NewDatabase(t)
	server.Connect(t, database).Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	s := harness.NewStream(t, through, database+".*")
	s.Source["start"] = "snapshot"
	s.ToFile()
	return s
}

const copiedRow = `r null {"id":1}`

func anyShared(t *testing.T) *harness.MySQL { return harness.SharedMySQL(t, harness.Versions()[0]) }
