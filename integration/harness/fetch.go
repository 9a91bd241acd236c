package harness

import (
	"cmp"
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

// Fetch gets Kafka and the servers of [Versions] to run as local processes, and
// returns an error for each that it cannot get.
func Fetch() []error {
	missing, _ := new(Plan).fetchLocal(errNoDocker)
	return missing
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

// image returns the official image of the release that also runs locally.
func (v Version) image() string {
	if v == MariaDB {
		return "mariadb:10.11"
	}
	return "mysql:" + cmp.Or(condaPackages[v].release, string(v))
}

func kafkaImage() string { return kafkaImageOf(KafkaVersion()) }

func kafkaImageOf(version string) string {
	return "apache/kafka:" + cmp.Or(kafkaReleases[version], version)
}

// locate returns where one of the version's programs runs, and its name or path there.
func (v Version) locate(name string) (at site, program string, err error) {
	at, err = newSite(v.image())
	switch {
	case err != nil:
	case !at.inContainer():
		program, err = v.program(name)
	case v == MariaDB:
		program = mariadbNames[name]
	default:
		program = name
	}
	return at, program, err
}

// program returns the local path of one of the version's programs, by its MySQL name.
func (v Version) program(name string) (string, error) {
	if v == MariaDB {
		return mariadbProgram(name)
	}
	packages, ok := condaPackages[v]
	if !ok {
		return "", fmt.Errorf("unknown server %q: %s takes \"all\" or some of %v", v, envVersions, allVersions)
	}
	var specs []string
	for _, name := range packages.names {
		specs = append(specs, name+"="+packages.release)
	}
	dir, err := condaPrefix("mysql-"+packages.release, v.title(), "Docker", specs...)
	return filepath.Join(dir, "bin", name), err
}

// condaPrefix returns the directory of the cache that has the given packages of conda-forge.
// The alternative is what else would provide them.
func condaPrefix(name, title, alternative string, specs ...string) (string, error) {
	return cached(name, func(dir string) error {
		if !onPath("micromamba") {
			return fmt.Errorf("%s is %w: install micromamba or %s", title, ErrUnavailable, alternative)
		}
		create := []string{"create", "--quiet", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		return download(title, exec.Command("micromamba", append(create, specs...)...))
	})
}

var mariadbNames = map[string]string{
	"mysql": "mariadb", "mysqld": "mariadbd", "mysql_install_db": "mariadb-install-db",
	"mysqlbinlog": "mariadb-binlog", "mysqldump": "mariadb-dump",
}

// mariadbProgram looks among the system's programs: conda-forge has no MariaDB server.
func mariadbProgram(name string) (string, error) {
	name = mariadbNames[name]
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	// Debian puts the server in /usr/sbin, which is not on a user's PATH.
	if client, err := exec.LookPath("mariadb"); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(client), "..", "sbin", name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("MariaDB is %w: install your system's mariadb-server package, or Docker", ErrUnavailable)
}

// kafkaClassPath fetches Kafka with Maven.
func kafkaClassPath() (string, error) {
	release, ok := kafkaReleases[KafkaVersion()]
	if !ok {
		return "", fmt.Errorf("unknown Kafka %q: %s takes one of %v",
			KafkaVersion(), envKafka, slices.Sorted(maps.Keys(kafkaReleases)))
	}
	dir, err := cached("kafka-"+release, func(dir string) error {
		mvn, err := maven("--batch-mode", "--quiet", "-DoutputDirectory=libs",
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
		if err != nil {
			return err
		}
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), fmt.Appendf(nil, kafkaPOM, release), 0o600); err != nil {
			return err
		}
		mvn.Dir = dir
		return download("Kafka", mvn)
	})
	return filepath.Join(dir, "libs", "*"), err
}

// download runs the package manager that fetches a server.
func download(title string, cmd *exec.Cmd) error {
	if err := runConfined(cmd); err != nil {
		return fmt.Errorf("%s is %w: %w", title, ErrUnavailable, err)
	}
	return nil
}
