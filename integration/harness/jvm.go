package harness

import (
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A jvm runs the Java programs of one server, with their temporary files in dir.
type jvm struct {
	dir, classPath string
	fullSpeed      bool
}

func (j jvm) command(args ...string) *exec.Cmd {
	speed := []string{
		"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
	}
	if j.fullSpeed {
		speed = []string{"-Xms1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"}
	}
	return exec.Command("java", slices.Concat(speed, []string{
		"-Xmx1g", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + j.dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", j.classPath,
	}, args)...)
}

func writeProperties(path string, properties []string) error {
	return os.WriteFile(path, []byte(strings.Join(properties, "\n")+"\n"), 0o600)
}
