package harness

import (
	"net"
	"path/filepath"
	"strconv"
)

// A zooKeeper holds the metadata of a Kafka 2.8 cluster, whose KRaft mode has no transactions.
type zooKeeper struct {
	*Process
	addr, dir string
}

func startZooKeeper(java jvm) (*zooKeeper, error) {
	dir, err := scratchDir("zookeeper")
	if err != nil {
		return nil, err
	}
	port, err := reservePort()
	if err != nil {
		return nil, err
	}
	z := &zooKeeper{addr: loopback(port), dir: dir}
	config := filepath.Join(dir, "zoo.cfg")
	properties := []string{
		"dataDir=" + dir, "clientPortAddress=127.0.0.1", "clientPort=" + strconv.Itoa(port),
		"admin.enableServer=false", "forceSync=no", "preAllocSize=1024",
	}
	if err := writeProperties(config, properties); err != nil {
		return nil, err
	}
	java.dir = dir
	server := java.command("org.apache.zookeeper.server.ZooKeeperServerMain", config)
	if z.Process, err = spawn(server, dir); err != nil {
		return nil, err
	}
	return z, z.await(func() error {
		conn, err := net.Dial("tcp", z.addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
