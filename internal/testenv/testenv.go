// Package testenv gives tests what lies outside the project. Without it they
// skip, except in CI, where they fail.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Shared returns a path in the folder of public test files, which is read-only.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	return filepath.Join(append([]string{Need(t, "SILT_SHARED")}, elem...)...)
}

// PythonRunner, after "python -c", runs the script that follows it. It skips the
// interpreter's shutdown, in which Arrow's threads now and then abort the process.
const PythonRunner = `import os, runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name="__main__"); sys.stdout.flush(); os._exit(0)`

// Python runs a script with an interpreter that has pyarrow, pandas, polars,
// deltalake and duckdb, and returns what it prints. The script fails the test
// by exiting with an error.
func Python(t testing.TB, script string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), Need(t, "SILT_PYTHON"), append([]string{"-c", PythonRunner, script}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", script, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Need returns an environment variable that the test cannot do without.
func Need(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" && os.Getenv("CI") != "" {
		t.Fatalf("%s is not set", name)
	} else if value == "" {
		t.Skipf("%s is not set", name)
	}
	return value
}
