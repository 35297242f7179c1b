package server_test

import (
	"testing"

	"github.com/siltdb/silt/internal/testenv"
)

func TestPyarrowClient(t *testing.T) {
	s := start(t)
	testenv.Python(t, "testdata/arrow_client.py", s.url)
	s.expect("SELECT count(*) FROM s", "9")
}
