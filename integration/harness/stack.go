package harness

import (
	"cmp"
	"fmt"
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
