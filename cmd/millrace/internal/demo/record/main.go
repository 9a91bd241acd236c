// Record runs the demo's SQL on a throwaway MySQL server and saves the binlog
// file that the server wrote for it. The server needs GTIDs and no other writer.
//
//	MYSQL_URL=mysql://root@127.0.0.1:3306 go generate ./cmd/millrace/internal/demo
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: record SCRIPT DIR mysql://USER:PASSWORD@HOST:PORT")
	}
	if err := record(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func record(scriptPath, dir, serverURL string) error {
	script, err := os.ReadFile(scriptPath)
	if err != nil {
		return err
	}
	server, err := url.Parse(serverURL)
	if err != nil || server.Hostname() == "" || server.Port() == "" {
		return errors.New("name the server as mysql://USER:PASSWORD@HOST:PORT")
	}
	name, err := play(server, string(script))
	if err != nil {
		return err
	}
	binlog, err := download(server, name)
	if err != nil {
		return fmt.Errorf("download %s: %w", name, err)
	}
	earlier, _ := filepath.Glob(filepath.Join(dir, "*.[0-9][0-9][0-9][0-9][0-9][0-9]"))
	for _, path := range earlier {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, name), binlog, 0o600)
}

var comment = regexp.MustCompile(`(?m)^--.*`)

// play runs the script into a binlog file of its own and returns that file's name.
func play(server *url.URL, script string) (string, error) {
	password, _ := server.User.Password()
	conn, err := client.Connect(server.Host, server.User.Username(), password, "")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	statements := strings.Split(comment.ReplaceAllString(script, ""), ";\n")
	for _, statement := range slices.Concat([]string{"SET NAMES utf8mb4", "FLUSH BINARY LOGS"}, statements, []string{"FLUSH BINARY LOGS"}) {
		statement = strings.TrimSpace(statement)
		if statement == "" {
			continue
		}
		if _, err := conn.Execute(statement); err != nil {
			return "", fmt.Errorf("%s: %w", statement, err)
		}
	}
	files, err := conn.Execute("SHOW BINARY LOGS")
	if err != nil {
		return "", err
	}
	return files.GetString(files.RowNumber()-2, 0)
}

// download returns a closed binlog file, byte for byte.
func download(server *url.URL, name string) ([]byte, error) {
	port, err := strconv.ParseUint(server.Port(), 10, 16)
	if err != nil {
		return nil, err
	}
	password, _ := server.User.Password()
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1 << 30, Host: server.Hostname(), Port: uint16(port), User: server.User.Username(), Password: password,
		RawModeEnabled: true, DisableRetrySync: true, Logger: slog.New(slog.DiscardHandler),
	})
	defer syncer.Close()
	binlog := slices.Clone(replication.BinLogFileHeader)
	stream, err := syncer.StartSync(mysql.Position{Name: name, Pos: uint32(len(binlog))})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		event, err := stream.GetEvent(ctx)
		if err != nil {
			return nil, err
		}
		if event.Header.Flags&replication.LOG_EVENT_ARTIFICIAL_F != 0 {
			continue
		}
		binlog = append(binlog, event.RawData...)
		if event.Header.EventType == replication.ROTATE_EVENT {
			return binlog, nil
		}
	}
}
