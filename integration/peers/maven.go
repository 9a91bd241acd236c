// Package peers runs the programs whose messages Millrace reproduces, and those that read them.
// They come from Maven Central, PyPI and conda-forge at test time.
//
// Tests that start a peer carry the build tag "peers": `make test-peers` runs them. The others
// compare Millrace with recordings of the peers.
package peers

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// ClassPath returns a Java class path of artifacts, each GROUP:NAME:VERSION, and
// of all that they need. Maven fetches them into the user's cache the first time.
func ClassPath(t testing.TB, artifacts ...string) string {
	t.Helper()
	for _, program := range []string{"java", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("peers need a JDK 17 or later and Maven (on Debian: apt-get install default-jdk-headless maven): %v", err)
		}
	}
	libs, err := fetch(artifacts)
	if err != nil {
		t.Fatalf("fetch %s: %v", strings.Join(artifacts, " "), err)
	}
	return filepath.Join(libs, "*")
}

func fetch(artifacts []string) (libs string, err error) {
	pom, err := projectOf(artifacts)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(pom))
	return cached(fmt.Sprintf("%s-%x", strings.Split(artifacts[0], ":")[1], sum[:4]), func(dir, target string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o600); err != nil {
			return err
		}
		mvn := exec.Command("mvn", "--batch-mode", "--quiet", "-DoutputDirectory="+target, "-DincludeScope=runtime",
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
		mvn.Dir, mvn.Env = dir, append(os.Environ(), "MAVEN_OPTS="+os.Getenv("MAVEN_OPTS")+" "+strings.Join(quickStart, " "))
		return run(mvn)
	})
}

func projectOf(artifacts []string) (string, error) {
	var pom strings.Builder
	pom.WriteString("<project><modelVersion>4.0.0</modelVersion><groupId>millrace</groupId><artifactId>peer</artifactId><version>1</version><dependencies>\n")
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		if len(parts) != 3 {
			return "", fmt.Errorf("%q is not GROUP:NAME:VERSION", artifact)
		}
		fmt.Fprintf(&pom, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n", parts[0], parts[1], parts[2])
	}
	return pom.String() + "</dependencies></project>\n", nil
}

// quickStart trades a JVM's top speed for a cheap start.
var quickStart = []string{"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

// Java returns a command for a short run of a main class, or of a .java file.
// It is killed when the test ends.
func Java(t testing.TB, classPath string, args ...string) *exec.Cmd {
	return java(t, quickStart, classPath, args...)
}

func java(t testing.TB, flags []string, classPath string, args ...string) *exec.Cmd {
	common := []string{
		"-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Dfile.encoding=UTF-8", "-Duser.timezone=UTC",
		"-Djava.io.tmpdir=" + t.TempDir(), "-cp", classPath,
	}
	return exec.CommandContext(t.Context(), "java", append(append(common, flags...), args...)...)
}
