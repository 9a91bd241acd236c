package cli

import (
	"strings"
	"testing"
)

func TestImportNeedsForceForADifference(t *testing.T) {
	path := writeConfig(t, "host=db\nproducer=kafka\nkafka.bootstrap.servers=k:9092\nproducer_partition_by=random\n")
	if code, stdout, stderr := millrace(t, "import", "maxwell", path); code != exitFailed || stdout != "" || !strings.Contains(stderr, "producer_partition_by") {
		t.Errorf("exit code %d\n%s%s", code, stdout, stderr)
	}
	code, stdout, stderr := millrace(t, "import", "maxwell", path, "--force")
	if code != 0 || !strings.Contains(stdout, "format: maxwell") || !strings.Contains(stderr, "not carried over: producer_partition_by") ||
		!strings.Contains(stderr, "read_committed") {
		t.Errorf("--force: exit code %d\n%s%s", code, stdout, stderr)
	}
	if code, _, stderr := millrace(t, "import", "puma", path); code != exitUsage {
		t.Errorf("an unknown program: exit code %d\n%s", code, stderr)
	}
}
