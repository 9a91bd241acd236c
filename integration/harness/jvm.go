package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A jvm runs the Java programs of one server, with their temporary files in its directory.
type jvm struct {
	site
	java, classPath string
	fullSpeed       bool
}

// kafkaJVM returns a jvm that has Kafka's classes, and no directory yet.
func kafkaJVM() (jvm, error) {
	at, err := newSite(kafkaImage())
	if err != nil || at.inContainer() {
		return jvm{site: at, java: "java", classPath: "/opt/kafka/libs/*"}, err
	}
	return localJVM()
}

// localJVM is kafkaJVM on this machine, with the system's Java if Kafka can run on it.
func localJVM() (j jvm, err error) {
	j.java = "java"
	if systemJava("java") < minJava {
		home, _, err := condaJava()
		if err != nil {
			return j, err
		}
		j.java = filepath.Join(home, "bin", "java")
	}
	j.classPath, err = kafkaClassPath()
	return j, err
}

// localJDK is localJVM with a compiler.
func localJDK() (jvm, error) {
	j, err := localJVM()
	if err == nil && j.java == "java" && systemJava("javac") < minJava {
		err = fmt.Errorf("javac is %w: install a JDK", ErrUnavailable)
	}
	return j, err
}

const minJava = 17

var majorVersion = regexp.MustCompile(`^\w+ (\d+)`)

// systemJava returns the major version of java or javac on PATH, or 0.
func systemJava(program string) (major int) {
	output, _ := exec.Command(program, "--version").Output() // Java 8 has no such flag.
	if match := majorVersion.FindSubmatch(output); match != nil {
		major, _ = strconv.Atoi(string(match[1]))
	}
	return major
}

// condaJava returns the home of conda-forge's JDK, and the path of its Maven.
func condaJava() (home, mvn string, err error) {
	prefix, err := condaPrefix("java-17", "Java", "a JDK and Maven", "openjdk=17", "maven=3.9")
	return filepath.Join(prefix, "lib", "jvm"), filepath.Join(prefix, "bin", "mvn"), err
}

func (j jvm) command(args ...string) *exec.Cmd {
	speed := []string{
		"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
	}
	if j.fullSpeed {
		speed = []string{"-Xms1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"}
	}
	return exec.Command(j.java, slices.Concat(speed, []string{
		"-Xmx1g", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + j.dir,
		// Kafka from Maven logs through the first, and in its image through the second.
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dlog4j2.level=WARN",
		// A container may have another address after a restart.
		"-Dsun.net.inetaddr.ttl=0", "-Dsun.net.inetaddr.negative.ttl=0",
		"-cp", j.classPath,
	}, args)...)
}

func writeProperties(path string, properties []string) error {
	return os.WriteFile(path, []byte(strings.Join(properties, "\n")+"\n"), 0o600)
}
