package harness

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
)

// maven returns a run of the system's Maven, or else of conda-forge's.
func maven(args ...string) (*exec.Cmd, error) {
	if onPath("mvn") && systemJava("java") > 0 {
		return exec.Command("mvn", args...), nil
	}
	home, path, err := condaJava()
	if err != nil {
		return nil, err
	}
	trust, err := trustSystem(home)
	if err != nil {
		return nil, err
	}
	mvn := exec.Command(path, args...)
	mvn.Env = append(os.Environ(), "JAVA_HOME="+home, "MAVEN_OPTS="+trust+" "+os.Getenv("MAVEN_OPTS"))
	return mvn, nil
}

//go:embed java/TrustStore.java
var trustStoreSource []byte

// trustSystem returns the option that makes a JDK trust the system's certificate authorities,
// if they can be found. conda-forge's has a list of its own, which lacks that of a company's proxy.
func trustSystem(javaHome string) (option string, err error) {
	for _, bundle := range []string{os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"} {
		if _, err := os.Stat(bundle); err != nil {
			continue
		}
		dir, err := scratchDir("trust")
		if err != nil {
			return "", err
		}
		source, store := filepath.Join(dir, "TrustStore.java"), filepath.Join(dir, "store.jks")
		if err := os.WriteFile(source, trustStoreSource, 0o600); err != nil {
			return "", err
		}
		convert := exec.Command(filepath.Join(javaHome, "bin", "java"), source, bundle, store)
		return "-Djavax.net.ssl.trustStore=" + store, download("Maven", convert)
	}
	return "", nil
}
