package harness

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// condaPackages pins each MySQL's build on conda-forge.
var condaPackages = map[Version]struct {
	release string
	names   []string
}{
	MySQL57: {"5.7.20", []string{"mysql"}},
	MySQL80: {"8.0.33", []string{"mysql-server", "mysql-client"}},
	MySQL84: {"8.4.2", []string{"mysql-server", "mysql-client"}},
	MySQL96: {"9.6.0", []string{"mysql-server", "mysql-client"}},
}

// kafkaReleases pins each Kafka's build on Maven Central.
var kafkaReleases = map[string]string{Kafka28: "2.8.2", Kafka39: "3.9.1", Kafka44: "4.4.0"}

const kafkaPOM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>millrace</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>%s</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
`

// Fetch gets Kafka and the servers of [Versions] ahead of a test run, and
// returns an error for each that it cannot get.
func Fetch() []error {
	var errs []error
	for _, version := range Versions() {
		if _, err := version.program("mysqld"); err != nil {
			errs = append(errs, err)
		}
	}
	if _, err := kafkaClassPath(); err != nil {
		errs = append(errs, err)
	}
	return errs
}

// CacheDir returns the folder that holds fetched servers, creating it if need be.
func CacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "millrace")
	return dir, os.MkdirAll(dir, 0o700)
}

// cached returns a folder of the cache, which fill creates unless some process
// has already done so. Conda's programs cannot be moved once installed, so a
// marker, not a rename, tells a whole folder from an interrupted one.
func cached(name string, fill func(dir string) error) (string, error) {
	root, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	marker := filepath.Join(dir, ".complete")
	if _, err := os.Stat(marker); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(marker, nil, 0o600)
}

// program returns the path of one of the version's programs, by its MySQL name.
func (v Version) program(name string) (string, error) {
	if v == MariaDB {
		return mariadbProgram(name)
	}
	packages, ok := condaPackages[v]
	if !ok {
		return "", fmt.Errorf("unknown server %q: %s takes \"all\" or some of %v", v, envVersions, allVersions)
	}
	dir, err := cached("mysql-"+packages.release, func(dir string) error {
		args := []string{"create", "--quiet", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		for _, name := range packages.names {
			args = append(args, name+"="+packages.release)
		}
		return download("MySQL "+string(v), "micromamba, which fetches it from conda-forge", exec.Command("micromamba", args...))
	})
	return filepath.Join(dir, "bin", name), err
}

// mariadbProgram looks among the system's programs: conda-forge has no MariaDB server.
func mariadbProgram(name string) (string, error) {
	name = map[string]string{
		"mysql": "mariadb", "mysqld": "mariadbd", "mysql_install_db": "mariadb-install-db",
		"mysqlbinlog": "mariadb-binlog", "mysqldump": "mariadb-dump",
	}[name]
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("MariaDB is %w: install it (on Debian: apt-get install mariadb-server)", ErrUnavailable)
}

func kafkaClassPath() (string, error) {
	const server, tools = "Apache Kafka", "Java 17 or later and Maven (on Debian: apt-get install default-jre-headless maven)"
	if _, err := exec.LookPath("java"); err != nil {
		return "", fmt.Errorf("%s is %w: install %s", server, ErrUnavailable, tools)
	}
	release, ok := kafkaReleases[KafkaVersion()]
	if !ok {
		return "", fmt.Errorf("unknown Kafka %q: %s takes one of %v",
			KafkaVersion(), envKafka, slices.Sorted(maps.Keys(kafkaReleases)))
	}
	dir, err := cached("kafka-"+release, func(dir string) error {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), fmt.Appendf(nil, kafkaPOM, release), 0o600); err != nil {
			return err
		}
		mvn := exec.Command("mvn", "--batch-mode", "--quiet", "-DoutputDirectory=libs",
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
		mvn.Dir = dir
		return download(server, tools, mvn)
	})
	return filepath.Join(dir, "libs", "*"), err
}

// download runs the package manager that fetches a server.
func download(server, tools string, cmd *exec.Cmd) error {
	switch err := runConfined(cmd); {
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%s is %w: install %s", server, ErrUnavailable, tools)
	case err != nil:
		return fmt.Errorf("%s is %w: %w", server, ErrUnavailable, err)
	}
	return nil
}
