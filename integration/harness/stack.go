package harness

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// StartStack starts MySQL 8.4 and Kafka on the given ports, for as long as this
// process lives, and returns the assignment that points tests at them.
func StartStack(mysqlPort, kafkaPort int) (string, error) {
	if err := cmp.Or(checkFree(mysqlPort), checkFree(kafkaPort)); err != nil {
		return "", fmt.Errorf("%w; choose other ports with MYSQL_PORT and KAFKA_PORT", err)
	}
	if _, err := startMySQL(MySQL84, MySQLOptions{port: mysqlPort}); err != nil {
		return "", err
	}
	if _, err := startKafka(KafkaOptions{port: kafkaPort}); err != nil {
		return "", err
	}
	return envRunning + "=" + serverList(mysqlPort, kafkaPort), nil
}

// inDocker reports whether a shared server comes from docker-compose.yml.
func inDocker(name string) bool {
	return os.Getenv(envBackend) == "docker" && (name == string(MySQL84) || name == kafkaName)
}

// composeServers brings up MySQL and Kafka from docker-compose.yml and lists
// their addresses. testcontainers-go does so in a program of its own, whose
// module keeps Docker's hundreds of packages out of Millrace's go.mod.
var composeServers = sync.OnceValues(func() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	mysqlPort, err := reservePort()
	if err != nil {
		return "", err
	}
	kafkaPort, err := reservePort()
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "run", ".", filepath.Join(root, "docker-compose.yml"), "mysql", "kafka")
	cmd.Dir = filepath.Join(root, "integration", "cmd", "compose")
	cmd.Env = append(os.Environ(), fmt.Sprint("MYSQL_PORT=", mysqlPort), fmt.Sprint("KAFKA_PORT=", kafkaPort))
	output, input, err := os.Pipe()
	if err != nil {
		return "", err
	}
	hold(output) // The program still prints while it removes the containers.
	cmd.Stdout, cmd.Stderr = input, input
	if err := cmp.Or(startTethered(cmd), input.Close()); err != nil {
		return "", err
	}
	var log string
	for lines := bufio.NewScanner(output); lines.Scan(); log += lines.Text() + "\n" {
		if lines.Text() == "ready" {
			return serverList(mysqlPort, kafkaPort), nil
		}
	}
	return "", fmt.Errorf("docker-compose.yml did not come up: %w\n%s", cmd.Wait(), tail(log))
})
