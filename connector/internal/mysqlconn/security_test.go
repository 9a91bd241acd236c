package mysqlconn

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func TestClearTextPasswordNeedsTLS(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	heard := make(chan string, 1)
	go func() {
		defer close(heard)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		send := func(sequence byte, payload string) {
			for _, b := range append([]byte{byte(len(payload)), 0, 0, sequence}, payload...) {
				_, _ = conn.Write([]byte{b})
			}
		}
		send(0, "\x0a8.4.0\x00\x01\x00\x00\x0012345678\x00\x00\x82\x21\x00\x00\x08\x00\x15"+strings.Repeat("\x00", 10)+
			"123456789012\x00mysql_native_password\x00")
		_, _ = conn.Read(make([]byte, 4096))
		send(2, "\xfemysql_clear_password\x00")
		rest, _ := io.ReadAll(conn)
		heard <- string(rest)
	}()
	_, err = Dialer{Address: Address{Host: listener.Addr().String(), User: "u", Password: "hunter2"}, Timeout: time.Minute}.Dial(t.Context())
	if rest := <-heard; !errors.Is(err, errClearPassword) || IsLost(err) || strings.Contains(rest, "hunter2") {
		t.Errorf("got %v, and the server heard %q", err, rest)
	}
}

func TestAPortThatIsNotMySQLsIsNamed(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	// On a busy machine a short timeout can pass before the connection is even made.
	for _, timeout := range []time.Duration{50 * time.Millisecond, time.Second, 20 * time.Second} {
		_, err = Dialer{Address: Address{Host: silent.Addr().String(), User: "root"}, Timeout: timeout}.Dial(t.Context())
		if IsLost(err) && strings.Contains(err.Error(), "check the port in source.url") {
			return
		}
	}
	t.Errorf("got %v", err)
}
